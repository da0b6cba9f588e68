"""Comments on merge requests and work items."""

from bundlegate.toolservice import ToolError
from bundlegate_gitlab.api import GitLab, given
from bundlegate_gitlab.errors import invalid, not_found
from bundlegate_gitlab.quick_actions import inert
from bundlegate_gitlab.results import Json, pick
from bundlegate_gitlab.subjects.merge_request_lookup import merge_request_of
from bundlegate_gitlab.targets import full_path, global_id, iid_of, locate, namespace_of
from bundlegate_gitlab_contract import notes as models

_ITEM_SECTIONS = ("work_items", "issues", "epics")
_ITEM = "query($path: ID!, $iid: String!) { namespace(fullPath: $path) { workItem(iid: $iid) { id } } }"
_POSTED = "errors note { id url internal discussion { id } }"
_ADD_NOTE = f"mutation($input: CreateNoteInput!) {{ createNote(input: $input) {{ {_POSTED} }} }}"
_ADD_DIFF_NOTE = f"mutation($input: CreateDiffNoteInput!) {{ createDiffNote(input: $input) {{ {_POSTED} }} }}"


async def save_note(gitlab: GitLab, args: models.SaveNote) -> Json:
    note = draft(args.body, "body", internal=args.internal, discussion_id=args.discussion_id)
    return await post(gitlab, await _noteable_id(gitlab, args), note)


def draft(
    text: str,
    name: str,
    *,
    internal: bool | None = None,
    discussion_id: str | None = None,
    position: Json | None = None,
) -> Json:
    """A note that is fit to `post`. `name` says which argument the text came from."""
    if not text.strip():
        raise invalid(f"{name} is blank.")
    thread = global_id("Discussion", discussion_id) if discussion_id else None
    return given(body=inert(text, name), internal=internal, discussionId=thread, position=position)


async def post(gitlab: GitLab, noteable_id: str, note: Json) -> Json:
    document = _ADD_DIFF_NOTE if "position" in note else _ADD_NOTE
    payload = await gitlab.mutate(document, input={"noteableId": noteable_id, **note})
    if payload["note"] is None:
        raise ToolError(502, "GitLab returned neither a note nor an error.")
    return pick(payload["note"], "id url internal discussion_id=discussion.id")


async def _noteable_id(gitlab: GitLab, args: models.SaveNote) -> str:
    section = locate(gitlab, args.url).rest[:1] if args.url else ()
    if args.merge_request_iid is not None or section == ("merge_requests",):
        if args.group_id or args.work_item_iid is not None:
            raise invalid("group_id and work_item_iid are for a work item, but the call names a merge request.")
        target = await merge_request_of(gitlab, args.url, args.project_id, args.merge_request_iid)
        return str((await target.read(gitlab, "id"))["id"])
    if args.work_item_iid is None and not set(section).intersection(_ITEM_SECTIONS):
        raise invalid("url must be that of a merge request or a work item.")
    iid = iid_of(gitlab, args.url, args.work_item_iid, "work_item_iid", *_ITEM_SECTIONS)
    path = await full_path(gitlab, await namespace_of(gitlab, args.url, args.project_id, args.group_id))
    data = await gitlab.query(_ITEM, path=path, iid=str(iid))
    if (item := (data["namespace"] or {}).get("workItem")) is None:
        raise not_found(f"Work item {path}#{iid}")
    return str(item["id"])
