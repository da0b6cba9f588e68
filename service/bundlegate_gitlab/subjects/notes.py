"""Comments on merge requests and work items."""

from bundlegate_gitlab.api import GitLab, given, route
from bundlegate_gitlab.errors import failed, invalid, not_found
from bundlegate_gitlab.quick_actions import inert
from bundlegate_gitlab.results import Json, pick, plain
from bundlegate_gitlab.subjects import note_visibility
from bundlegate_gitlab.subjects.merge_request_lookup import MergeRequest, merge_request_of
from bundlegate_gitlab.subjects.work_item_lookup import Address, address_of, id_at, item_at
from bundlegate_gitlab.targets import global_id, locate
from bundlegate_gitlab_contract import notes as models

_ITEM_SECTIONS = ("work_items", "issues", "epics")
_THREADS = """widgets { ... on WorkItemWidgetNotes {
  discussions(first: 100, after: $after) {
    pageInfo { hasNextPage endCursor } nodes { id notes(first: 1) @include(if: $internal) { nodes { internal } } }
  }
} }"""
_POSTED = "errors note { id url internal discussion { id } }"
_ADD_NOTE = f"mutation($input: CreateNoteInput!) {{ createNote(input: $input) {{ {_POSTED} }} }}"
_ADD_DIFF_NOTE = f"mutation($input: CreateDiffNoteInput!) {{ createDiffNote(input: $input) {{ {_POSTED} }} }}"


async def save_note(gitlab: GitLab, args: models.SaveNote) -> Json:
    note = draft(args.body, "body", internal=args.internal, discussion_id=args.discussion_id)
    return await post(gitlab, await _noteable_id(gitlab, args, note.get("discussionId")), note)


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
        raise failed("it returned neither a note nor an error", 500)
    if note.get("internal") and not payload["note"]["internal"]:
        raise await note_visibility.withdraw(gitlab, payload["note"])
    return pick(payload["note"], "id url internal discussion_id=discussion.id")


async def merge_request_id(gitlab: GitLab, target: MergeRequest, thread: str | None, *, internal: bool = False) -> str:
    """Refuses a thread from elsewhere: GitLab's mutations find a thread by its ID alone, and would act on it there."""
    found = await target.read(gitlab, "id")
    if internal:
        await note_visibility.check_merge_request(gitlab, target)
    if thread:
        path = route("/projects/{}/merge_requests/{}/discussions/{}", *target, thread.rpartition("/")[2])
        if (discussion := await gitlab.find(path)) is None:
            raise not_found(f"That discussion of {target.project}!{target.iid}")
        if internal:
            note_visibility.check_thread(discussion["notes"])
    return str(found["id"])


async def _noteable_id(gitlab: GitLab, args: models.SaveNote, thread: str | None) -> str:
    section = locate(gitlab, args.url).rest[:1] if args.url else ()
    if args.merge_request_iid is not None or section == ("merge_requests",):
        if args.group_id or args.work_item_iid is not None:
            raise invalid("group_id and work_item_iid are for a work item, but the call names a merge request.")
        target = await merge_request_of(gitlab, args.url, args.project_id, args.merge_request_iid)
        return await merge_request_id(gitlab, target, thread, internal=args.internal)
    if args.work_item_iid is None and not set(section).intersection(_ITEM_SECTIONS):
        raise invalid("url must be that of a merge request or a work item.")
    address = await address_of(gitlab, args, args.work_item_iid)
    if args.internal:
        await note_visibility.check_work_item(gitlab, address)
    if thread:
        discussion = await _thread_of(gitlab, address, thread, args.internal)
        if args.internal:
            note_visibility.check_thread(plain(discussion["notes"]))
    return await id_at(gitlab, address)


async def _thread_of(gitlab: GitLab, address: Address, thread: str, internal: bool) -> Json:
    after = None
    while True:
        item = await item_at(
            gitlab, address, _THREADS, "$after: String $internal: Boolean!", after=after, internal=internal
        )
        page = next((widget["discussions"] for widget in item["widgets"] or () if widget), None)
        found: list[Json] = [each for each in (page or {}).get("nodes") or () if each and each["id"] == thread]
        if found:
            return found[0]
        if not (page and page["pageInfo"]["hasNextPage"]):
            raise not_found(f"That discussion of {address.path}#{address.iid}")
        after = page["pageInfo"]["endCursor"]
