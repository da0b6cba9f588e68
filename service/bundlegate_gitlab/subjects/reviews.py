"""Reviewing, approving and merging a merge request."""

import asyncio

from bundlegate.toolservice import Raw, ToolError
from bundlegate_gitlab.api import GitLab, given
from bundlegate_gitlab.errors import not_found
from bundlegate_gitlab.results import Json, pick, plain
from bundlegate_gitlab.subjects.merge_request_lookup import MergeRequest, merge_request_of, own_username
from bundlegate_gitlab.subjects.notes import draft, merge_request_id, post
from bundlegate_gitlab.subjects.review_comments import create_diff_note, submit_review
from bundlegate_gitlab.targets import global_id
from bundlegate_gitlab_contract import reviews as models

# Under the service's own deadline, which would end a review without saying which notes were posted.
_REVIEW_SECONDS = 26
_DUO = "GitLabDuo"
_RESOLVE = """mutation($id: DiscussionID!, $resolve: Boolean!) {
  discussionToggleResolve(input: {id: $id, resolve: $resolve}) { errors discussion { id resolved } }
}"""
_REVIEWERS = "diffHeadSha reviewers { nodes { id username mergeRequestInteraction { reviewState } } }"
_ADD_REVIEWER = """mutation($path: ID!, $iid: String!, $username: String!) {
  mergeRequestSetReviewers(
    input: {projectPath: $path, iid: $iid, reviewerUsernames: [$username], operationMode: APPEND}
  ) { errors mergeRequest { reviewers { nodes { username } } } }
}"""
_REREVIEW = """mutation($path: ID!, $iid: String!, $user: UserID!) {
  mergeRequestReviewerRereview(input: {projectPath: $path, iid: $iid, userId: $user}) { errors }
}"""
_OUTCOME = "webUrl state diffHeadSha autoMergeStrategy"
_MERGE_STATE = f"{_OUTCOME} squash squashReadOnly squashOnMerge autoMergeEnabled mergeOngoing detailedMergeStatus"
_ACCEPT = f"""mutation($input: MergeRequestAcceptInput!) {{
  mergeRequestAccept(input: $input) {{ errors mergeRequest {{ {_OUTCOME} }} }}
}}"""


async def save_merge_request_review(gitlab: GitLab, args: models.SaveMergeRequestReview) -> Json | Raw:
    deadline = asyncio.get_running_loop().time() + _REVIEW_SECONDS
    target = await merge_request_of(gitlab, args.url, args.project_id, args.merge_request_iid)
    match args.method:
        case "create_note" | "reply_discussion":
            # A reply is as visible as its thread.
            internal = None if args.discussion_id else args.internal
            note = draft(args.body or "", "body", internal=internal, discussion_id=args.discussion_id)
            noteable_id = await merge_request_id(gitlab, target, note.get("discussionId"), internal=bool(internal))
            return await post(gitlab, noteable_id, note)
        case "create_diff_note":
            return await create_diff_note(gitlab, target, args)
        case "resolve_discussion":
            return await _resolve(gitlab, target, global_id("Discussion", args.discussion_id or ""), args.resolved)
        case "submit_review":
            return await submit_review(gitlab, target, args, deadline)
        case "post_duo_review":
            return await _ask_duo(gitlab, target)
        case "approve":
            return await _approve(gitlab, target, args.sha and args.sha.lower())
        case "unapprove":
            return await _unapprove(gitlab, target)


async def accept_merge_request(gitlab: GitLab, args: models.AcceptMergeRequest) -> Json:
    target = await merge_request_of(gitlab, args.url, args.project_id, args.merge_request_iid)
    found = await target.read(gitlab, _MERGE_STATE)
    if status := _settled(found, args):
        return _outcome(status, found)
    if found["squashReadOnly"] and args.squash not in (None, found["squashOnMerge"]):
        setting = "always" if found["squashOnMerge"] else "never"
        raise ToolError(409, f"The project {setting} squashes, whatever squash says. Nothing was merged. Leave it out.")
    # GitLab would take a missing squash as false, and save that.
    squash = found["squash"] if args.squash is None else args.squash
    options = given(
        sha=found["diffHeadSha"],
        strategy=args.strategy and args.strategy.upper(),
        squash=squash,
        commitMessage=args.commit_message,
        squashCommitMessage=args.squash_commit_message,
        shouldRemoveSourceBranch=args.should_remove_source_branch,
    )
    try:
        payload = await gitlab.mutate(_ACCEPT, input={"projectPath": target.project, "iid": target.iid, **options})
    except ToolError as error:
        if error.status != 422:
            raise
        # Another call may have got there first, or the head may have moved.
        found = await target.read(gitlab, f"{_MERGE_STATE} availableAutoMergeStrategies")
        if status := _settled(found, args):
            return _outcome(status, found)
        raise ToolError(
            422, f"{error} (detailed_merge_status: {found['detailedMergeStatus']}){_advice(found, args)}"
        ) from None
    return _outcome("auto_merge_scheduled" if args.strategy else "merging", payload["mergeRequest"] or found)


def _settled(found: Json, args: models.AcceptMergeRequest) -> str | None:
    """The status if nothing is left to do. GitLab says "already scheduled" before it looks at the SHA."""
    if found["state"] == "merged":
        return "already_merged"
    if found["state"] == "closed":
        raise ToolError(409, "The merge request is closed. Reopen it with save_merge_request first.")
    if args.sha.lower() != found["diffHeadSha"]:
        raise _stale(found["diffHeadSha"])
    if found["mergeOngoing"]:
        return "merging"
    return "already_scheduled" if args.strategy and found["autoMergeEnabled"] else None


def _advice(found: Json, args: models.AcceptMergeRequest) -> str:
    """GitLab says only "The merge failed" of a strategy that is not available."""
    available = found["availableAutoMergeStrategies"] or ()
    if not args.strategy or args.strategy in available:
        return ""
    if available:
        return f" The strategy is not available for this merge request. Use {' or '.join(available)}."
    if found["detailedMergeStatus"] == "MERGEABLE":
        return " Nothing is pending that an automatic merge could wait for. Leave out strategy to merge now."
    return " No strategy is available for this merge request as it is."


def _outcome(status: str, found: Json) -> Json:
    return {"status": status} | pick(plain(found), "state web_url diff_head_sha auto_merge_strategy")


def _stale(head: str | None) -> ToolError:
    return ToolError(
        409, f"sha is not the merge request's head, which is {head}. Review what changed, then call again."
    )


async def _resolve(gitlab: GitLab, target: MergeRequest, discussion_id: str, resolved: bool | None) -> Json:
    await merge_request_id(gitlab, target, discussion_id)
    payload = await gitlab.mutate(_RESOLVE, id=discussion_id, resolve=resolved)
    if payload["discussion"] is None:
        raise not_found("The discussion")
    return pick(payload["discussion"], "discussion_id=id resolved")


async def _approval(gitlab: GitLab, target: MergeRequest) -> tuple[bool, str | None]:
    """Whether the token's user has approved, and the head. GitLab answers a repeat with 401 or 404."""
    head = (await target.read(gitlab, "diffHeadSha"))["diffHeadSha"]
    approvals = (await gitlab.get(target.route("approvals"))).get("approved_by") or ()
    return await own_username(gitlab) in {(each["user"] or {}).get("username") for each in approvals}, head


async def _approve(gitlab: GitLab, target: MergeRequest, sha: str | None) -> Json:
    approved, head = await _approval(gitlab, target)
    moved = sha not in (None, head)
    if approved:
        warnings = ["sha is no longer the head. Your earlier approval stands, but there are newer commits."]
        return {"status": "already_approved", "diff_head_sha": head} | ({"warnings": warnings} if moved else {})
    if moved:
        raise _stale(head)
    try:
        await gitlab.write("POST", target.route("approve"), given(sha=sha))
    except ToolError as error:
        if error.status != 401:
            raise
        # The token has just worked, so this 401 is about the approval.
        raise ToolError(
            403,
            "The token's user may not approve this merge request. It may be merged, the user may be its author, "
            "a committer or not an eligible approver, or the project may ask for a password.",
        ) from None
    return {"status": "approved", "diff_head_sha": head}


async def _unapprove(gitlab: GitLab, target: MergeRequest) -> Json:
    approved, head = await _approval(gitlab, target)
    if approved:
        await gitlab.write("POST", target.route("unapprove"))
    return {"status": "unapproved" if approved else "not_approved", "diff_head_sha": head}


async def _ask_duo(gitlab: GitLab, target: MergeRequest) -> Json:
    """There is no endpoint for this. Duo reviews when its bot is asked to, like any reviewer."""
    found = await target.read(gitlab, _REVIEWERS)
    status = "review_requested"
    if (duo := _duo_among_reviewers(found)) is None:
        payload = await gitlab.mutate(_ADD_REVIEWER, path=target.project, iid=target.iid, username=_DUO)
        if _duo_among_reviewers(payload["mergeRequest"] or {}) is None:
            raise ToolError(
                422,
                f"GitLab did not add @{_DUO} as a reviewer. "
                "GitLab Duo Code Review is not available to this project or user.",
            )
    elif (duo["merge_request_interaction"] or {}).get("review_state") == "REVIEW_STARTED":
        status = "already_in_progress"
    else:
        await gitlab.mutate(_REREVIEW, path=target.project, iid=target.iid, user=duo["id"])
    return {"status": status, "diff_head_sha": found["diffHeadSha"]}


def _duo_among_reviewers(found: Json) -> Json | None:
    return next((user for user in plain(found.get("reviewers")) or () if user["username"] == _DUO), None)
