"""The instance, its projects and groups, and their people."""

from bundlegate.core.jsontext import shown
from bundlegate.toolservice import ToolError
from bundlegate_gitlab.api import GitLab, given, route
from bundlegate_gitlab.dropped import differing, warnings
from bundlegate_gitlab.errors import not_found
from bundlegate_gitlab.results import Json, connection, pick, window
from bundlegate_gitlab.targets import Namespace, confirm_path, full_path, number_of, plain_id, project_of, project_path
from bundlegate_gitlab_contract import projects as models

_PROJECT = "id path_with_namespace default_branch visibility web_url"
_USER = "id username name state web_url"

_PROJECT_PAGE = """
fragment Projects on ProjectConnection {
  pageInfo { hasNextPage endCursor } nodes { id name fullPath visibility archived webUrl }
}"""
_PROJECTS = """
query($group: ID, $level: AccessLevelEnum, $visibility: VisibilityLevelsEnum, $archived: ProjectArchived,
      $search: String, $first: Int, $after: String) {
  projects(namespacePath: $group, minAccessLevel: $level, visibilityLevel: $visibility, archived: $archived,
           search: $search, first: $first, after: $after) { ...Projects }
}"""
_GROUP_PROJECTS = """
query($group: ID!, $includeArchived: Boolean, $archivedOnly: Boolean, $search: String, $first: Int, $after: String) {
  group(fullPath: $group) {
    projects(includeSubgroups: true, includeArchived: $includeArchived, archivedOnly: $archivedOnly,
             search: $search, first: $first, after: $after) { ...Projects }
  }
}"""
_MEMBERS = """
query($path: ID!, $search: String, $relations: [ProjectMemberRelation!], $first: Int, $after: String) {
  project(fullPath: $path) {
    projectMembers(search: $search, relations: $relations, first: $first, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { expiresAt accessLevel { integerValue humanAccess } user { id username name } }
    }
  }
}"""


async def get_mcp_server_version(gitlab: GitLab, args: models.GetMcpServerVersion) -> Json:
    return pick(await gitlab.get("/metadata"), "version revision enterprise")


async def get_project(gitlab: GitLab, args: models.GetProject) -> Json:
    project = await gitlab.get(route("/projects/{}", await project_of(gitlab, args.url, args.project_id)))
    return {"default_branch": None} | pick(project, _PROJECT)


async def fork_repository(gitlab: GitLab, args: models.ForkRepository) -> Json:
    body = given(
        namespace_id=args.namespace_id,
        namespace_path=args.namespace_path and plain_id(args.namespace_path),
        name=args.name,
        path=args.path,
        description=args.description or None,
        visibility=args.visibility,
    )
    try:
        fork = await gitlab.write("POST", route("/projects/{}/fork", plain_id(args.id)), body)
    except ToolError as error:
        causes = {
            404: "The project or the namespace may not exist, or the token's user may not fork it there.",
            409: "The namespace may already have this fork: look with list_projects, or give another name and path.",
        }
        if error.status not in causes:
            raise
        raise ToolError(error.status, f"{causes[error.status]} {error}") from None
    fields = f"{_PROJECT} name description import_status forked_from=forked_from_project.path_with_namespace"
    return pick(fork, fields) | warnings(differing(visibility=(args.visibility, fork.get("visibility"))))


async def list_projects(gitlab: GitLab, args: models.ListProjects) -> Json:
    group = await full_path(gitlab, Namespace("groups", plain_id(args.group_id))) if args.group_id else None
    # Only a group's own field goes into subgroups, and it has neither of these filters.
    if group is not None and not (args.min_access_level or args.visibility):
        return _project_page(await _projects_under(gitlab, group, args)) | {"subgroupsIncluded": True}
    level = args.min_access_level or ("guest" if group is None else None)
    data = await gitlab.query(
        _PROJECTS + _PROJECT_PAGE,
        group=group,
        level=level and level.upper(),
        visibility=args.visibility,
        archived=args.archived.upper(),
        search=args.search,
        first=args.first,
        after=args.after,
    )
    result = _project_page(data["projects"])
    if group is None:
        return result
    if not result["projects"]:
        await confirm_path(gitlab, Namespace("groups", group))
    return result | {"subgroupsIncluded": False}


async def list_groups(gitlab: GitLab, args: models.ListGroups) -> Json:
    if args.group_id:
        below = "/groups/{}/descendant_groups" if args.include_subgroups else "/groups/{}/subgroups"
        path, reach = route(below, plain_id(args.group_id)), {"all_available": True}
    else:
        # For an administrator, all_available is true unless it is sent.
        path, reach = "/groups", {"all_available": False, "top_level_only": not args.include_subgroups}
    groups, page_info = await window(
        gitlab, path, args.first, args.after, active=True, search=args.search, visibility=args.visibility, **reach
    )
    rows = [pick(group, "id name full_path parent_id visibility web_url") for group in groups]
    return {"groups": rows, "page_info": page_info}


async def list_project_members(gitlab: GitLab, args: models.ListProjectMembers) -> Json:
    data = await gitlab.query(
        _MEMBERS,
        path=await project_path(gitlab, plain_id(args.project_id)),
        relations=["DIRECT", "INHERITED", "DESCENDANTS"] if args.include_inherited else ["DIRECT"],
        search=args.query,
        first=args.first,
        after=args.after,
    )
    if data["project"] is None:
        raise not_found("The project")
    if data["project"]["projectMembers"] is None:
        raise ToolError(403, "The token's user may not see this project's members.")
    page = connection("members", data["project"]["projectMembers"])
    fields = (
        "id=user.id username=user.username name=user.name "
        "access_level=access_level.integer_value access_level_name=access_level.human_access expires_at"
    )
    # An invitation by email has no user until it is accepted.
    members = [_with_number(pick(member, fields)) for member in page["members"] if member["user"]]
    return {"members": members, "metadata": page["page_info"]}


async def get_user(gitlab: GitLab, args: models.GetUser) -> Json:
    if args.username is None:
        return pick(await gitlab.get("/user" if args.id is None else route("/users/{}", args.id)), _USER)
    username = args.username.strip().removeprefix("@")
    # GitLab ignores an empty username, and lists everybody.
    if not (username and (users := await gitlab.get("/users", username=username))):
        raise not_found(f"The user {shown(args.username)}")
    return pick(users[0], _USER)


async def _projects_under(gitlab: GitLab, group: str, args: models.ListProjects) -> Json | None:
    data = await gitlab.query(
        _GROUP_PROJECTS + _PROJECT_PAGE,
        group=group,
        includeArchived=args.archived != "exclude",
        archivedOnly=args.archived == "only" or None,
        search=args.search,
        first=args.first,
        after=args.after,
    )
    return data["group"]["projects"] if data["group"] else None


def _project_page(projects: Json | None) -> Json:
    if projects is None:
        raise not_found("The group")
    page = connection("projects", projects)
    return page | {"projects": [_with_number(project) for project in page["projects"]]}


def _with_number(row: Json) -> Json:
    return row | {"id": number_of(row["id"])}
