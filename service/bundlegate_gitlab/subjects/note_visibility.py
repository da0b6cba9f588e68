"""GitLab posts a note in public, and reports success, where it cannot make it internal. So that is asked first."""

from bundlegate.toolservice import ToolError
from bundlegate_gitlab.api import GitLab
from bundlegate_gitlab.results import Json
from bundlegate_gitlab.subjects.merge_request_lookup import MergeRequest
from bundlegate_gitlab.subjects.work_item_lookup import Address, item_at

_PLANNER = 15
# A merge request has no markNoteAsInternal. The first field covers an administrator who is no member.
_ROLE = "userPermissions { adminMergeRequest } project { maxAccessLevel { integerValue } }"
_DESTROY = "mutation($id: NoteID!) { destroyNote(input: {id: $id}) { errors } }"


async def check_merge_request(gitlab: GitLab, target: MergeRequest) -> None:
    found = await target.read(gitlab, _ROLE)
    level = found["project"]["maxAccessLevel"]["integerValue"] or 0
    _check_permission(found["userPermissions"]["adminMergeRequest"] or level >= _PLANNER)


async def check_work_item(gitlab: GitLab, address: Address) -> None:
    found = await item_at(gitlab, address, "userPermissions { markNoteAsInternal }")
    _check_permission(found["userPermissions"]["markNoteAsInternal"])


def check_thread(notes: list[Json]) -> None:
    if not (notes and notes[0].get("internal")):
        raise ToolError(
            409,
            "The thread is public, and so is any reply in it. Nothing was posted. "
            "For an internal note, leave out discussion_id.",
        )


async def withdraw(gitlab: GitLab, note: Json) -> ToolError:
    """For a note that came out public all the same, as when a role is taken away between the check and the post."""
    problem = "GitLab posted the note in public, although it was to be internal."
    try:
        await gitlab.mutate(_DESTROY, id=note["id"])
    except ToolError as error:
        return ToolError(500, f"{problem} It may still be public: have a person delete {note['url']} now. {error}")
    return ToolError(409, f"{problem} It was deleted at once, but a notification may have carried its text.")


def _check_permission(allowed: bool) -> None:
    if not allowed:
        raise ToolError(
            403,
            "The token's user may not write internal notes here, which takes the Planner role or a higher one. "
            "GitLab would have posted it in public, so nothing was posted.",
        )
