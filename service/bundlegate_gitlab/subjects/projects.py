"""The instance, its projects and groups, and their people."""

from bundlegate_gitlab.api import GitLab, route
from bundlegate_gitlab.results import Json, pick
from bundlegate_gitlab.targets import project_of
from bundlegate_gitlab_contract import projects as models


async def get_project(gitlab: GitLab, args: models.GetProject) -> Json:
    project = await gitlab.get(route("/projects/{}", await project_of(gitlab, args.url, args.project_id)))
    return {"default_branch": None} | pick(project, "id path_with_namespace default_branch visibility web_url")
