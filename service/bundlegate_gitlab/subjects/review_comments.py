"""Comments on the lines of a merge request's diff, alone or as a review."""

import asyncio
import re

from bundlegate.toolservice import Raw, ToolError
from bundlegate_gitlab.api import GitLab, given
from bundlegate_gitlab.errors import partly_done
from bundlegate_gitlab.quick_actions import inert
from bundlegate_gitlab.results import Json
from bundlegate_gitlab.subjects import note_visibility
from bundlegate_gitlab.subjects.merge_request_lookup import MergeRequest
from bundlegate_gitlab.subjects.notes import draft, post
from bundlegate_gitlab_contract import reviews as models


async def create_diff_note(gitlab: GitLab, target: MergeRequest, args: models.SaveMergeRequestReview) -> Json:
    noteable_id, refs = await _diff_of(gitlab, target)
    paths = {"oldPath": args.old_path or args.new_path, "newPath": args.new_path or args.old_path}
    position = refs | given(paths=paths, oldLine=args.old_line, newLine=args.new_line)
    return await post(gitlab, noteable_id, draft(args.body or "", "body", position=position))


async def submit_review(
    gitlab: GitLab, target: MergeRequest, args: models.SaveMergeRequestReview, deadline: float
) -> Json | Raw:
    """`deadline` is on the event loop's clock."""
    noteable_id, refs = await _diff_of(gitlab, target)
    notes = _drafts(args, refs)
    if "summary" in notes and args.summary_internal:
        await note_visibility.check_merge_request(gitlab, target)
    posted: dict[str, Json] = {}
    for name, note in notes.items():
        try:
            async with asyncio.timeout_at(deadline):
                posted[name] = await post(gitlab, noteable_id, note)
        except TimeoutError:
            failure = ToolError(504, "The call ran out of time.")
        except ToolError as error:
            failure = error
        else:
            continue
        if not posted:
            raise ToolError(failure.status, f"The review stopped at its first note, {name}. {failure}")
        return partly_done(gitlab.credentials.without_token(_account(list(notes), posted, failure)))
    summary = posted.pop("summary", None)
    return {"comments": list(posted.values()), "summary": summary}


async def _diff_of(gitlab: GitLab, target: MergeRequest) -> tuple[str, Json]:
    found = await target.read(gitlab, "id diffRefs { baseSha startSha headSha }")
    if found["diffRefs"] is None:
        raise ToolError(409, "GitLab has not prepared the merge request's diff yet. Try again shortly.")
    return found["id"], found["diffRefs"]


def _drafts(args: models.SaveMergeRequestReview, refs: Json) -> dict[str, Json]:
    notes = {}
    for index, comment in enumerate(args.comments or ()):
        name, paths = f"comments[{index}]", {"oldPath": comment.file, "newPath": comment.file}
        position = refs | given(paths=paths, oldLine=comment.old_line, newLine=comment.new_line)
        notes[name] = draft(comment.body, f"{name}.body", position=position)
        if comment.suggestion:
            # Checked as a whole, since the body can leave a fence open that the suggestion's then closes.
            whole = f"{comment.body}\n\n{_fenced(comment.suggestion)}"
            notes[name]["body"] = inert(whole, f"{name} with its suggestion")
    parts = {name: text for name, text in given(verdict=args.verdict, summary=args.summary).items() if text.strip()}
    if parts:
        notes["summary"] = draft("\n\n".join(parts.values()), " and ".join(parts), internal=args.summary_internal)
    return notes


def _fenced(suggestion: str) -> str:
    # Longer than any run of backticks inside, which would end the block early.
    fence = "`" + max(["``", *re.findall("`+", suggestion)], key=len)
    code = suggestion.removesuffix("\n")
    return f"{fence}suggestion:-0+0\n{code}\n{fence}"


def _account(names: list[str], posted: dict[str, Json], failure: ToolError) -> str:
    failed, *unsent = names[len(posted) :]
    done = ", ".join(f"{name} as {note['id']}" for name, note in posted.items())
    outcome = "may or may not have been posted, so read the notes first" if failure.status >= 500 else "failed"
    rest = f" Not sent: {', '.join(unsent)}." if unsent else ""
    return f"The review was posted in part. Posted, so do not send again: {done}. {failed} {outcome}: {failure}{rest}"
