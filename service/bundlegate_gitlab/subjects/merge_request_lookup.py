"""Finds the merge request that a call names."""

from typing import Any, NamedTuple

from bundlegate_gitlab.api import GitLab, route
from bundlegate_gitlab.errors import not_found
from bundlegate_gitlab.results import Json
from bundlegate_gitlab.targets import iid_of, project_of, project_path


class MergeRequest(NamedTuple):
    project: str
    """The full path, which both APIs take."""
    iid: str

    def route(self, *tail: str) -> str:
        return route("/projects/{}/merge_requests/{}" + "/{}" * len(tail), self.project, self.iid, *tail)

    async def read(self, gitlab: GitLab, fields: str, declarations: str = "", /, **variables: Any) -> Json:
        """`fields` is a GraphQL selection, and `declarations` declares the variables that it uses."""
        document = f"""query($path: ID!, $iid: String! {declarations}) {{
          project(fullPath: $path) {{ mergeRequest(iid: $iid) {{ {fields} }} }}
        }}"""
        data = await gitlab.query(document, path=self.project, iid=self.iid, **variables)
        found: Json | None = (data["project"] or {}).get("mergeRequest")
        if found is None:
            raise not_found(f"Merge request {self.project}!{self.iid}")
        return found


async def merge_request_of(gitlab: GitLab, url: str | None, project_id: str | None, iid: int | None) -> MergeRequest:
    number = iid_of(gitlab, url, iid, "merge_request_iid", "merge_requests")
    return MergeRequest(await project_path(gitlab, await project_of(gitlab, url, project_id)), str(number))


async def own_username(gitlab: GitLab) -> str:
    if (user := (await gitlab.query("query { currentUser { username } }"))["currentUser"]) is None:
        raise not_found("The token's own account")
    return str(user["username"])
