import pytest

from tests.gitlab.merge_request import GLOBAL_ID, HEAD, PATH, TARGET, THREAD, accept_notes, serve
from tests.gitlab.standin import nodes
from tests.support.service import Answer

REVIEW, ACCEPT = "save_merge_request_review", "accept_merge_request"
REFS = {"baseSha": "b" * 40, "startSha": "c" * 40, "headSha": HEAD}
STALE = "d" * 40
COMMENT = {"file": "a.py", "body": "Why?", "new_line": 3}
DUO = {"id": "gid://gitlab/User/99", "username": "GitLabDuo"}


@pytest.fixture(autouse=True)
def found(gitlab):
    gitlab.older = True
    return serve(gitlab, diffRefs=REFS)


@pytest.fixture
def posted(gitlab):
    return accept_notes(gitlab)


def approved_by(gitlab, *names):
    gitlab.rest[f"GET {PATH}/approvals"] = {"approved_by": [{"user": {"username": name}} for name in names]}
    gitlab.rest[f"POST {PATH}/approve"] = gitlab.rest[f"POST {PATH}/unapprove"] = Answer({}, 201)


def test_a_note_may_be_internal(tools, posted):
    assert tools.ok(REVIEW, **TARGET, method="create_note", body="Hi", internal=True)["discussion_id"] == THREAD
    assert posted == [{"noteableId": GLOBAL_ID, "body": "Hi", "internal": True}]


@pytest.mark.parametrize("thread", [THREAD, "6a9c"])
def test_a_reply_takes_a_global_or_a_bare_id(tools, posted, thread):
    tools.ok(REVIEW, **TARGET, method="reply_discussion", body="Hi", discussion_id=thread)
    assert posted == [{"noteableId": GLOBAL_ID, "body": "Hi", "discussionId": THREAD}]


@pytest.mark.parametrize("resolved", [True, False])
def test_a_thread_is_resolved_or_reopened(gitlab, tools, resolved):
    gitlab.graph["discussionToggleResolve"] = lambda input: {"discussion": input | {"resolved": input["resolve"]}}
    result = tools.ok(REVIEW, **TARGET, method="resolve_discussion", discussion_id="6a9c", resolved=resolved)
    assert result == {"discussion_id": THREAD, "resolved": resolved}


@pytest.mark.parametrize(
    ("place", "old_path", "lines"),
    [
        ({"new_path": "a", "new_line": 3}, "a", {"newLine": 3}),
        ({"old_path": "a", "old_line": 2}, "a", {"oldLine": 2}),
        ({"old_path": "z", "new_path": "a", "old_line": 2, "new_line": 3}, "z", {"oldLine": 2, "newLine": 3}),
    ],
)
def test_a_diff_note_has_the_three_shas_and_both_paths(gitlab, tools, posted, place, old_path, lines):
    tools.ok(REVIEW, **TARGET, method="create_diff_note", body="Hi", **place)
    position = gitlab.arguments("createDiffNote")["input"]["position"]
    assert position == REFS | lines | {"paths": {"oldPath": old_path, "newPath": "a"}}


def test_a_diff_that_is_not_ready_takes_no_comments(gitlab, tools, found):
    found["diffRefs"] = None
    assert "not prepared" in tools.error(REVIEW, **TARGET, method="submit_review", comments=[COMMENT])
    assert gitlab.writes == []


def test_a_review_posts_its_comments_in_order_and_then_the_summary(tools, posted):
    comments = [COMMENT | {"suggestion": code} for code in ("", "x = 1\n", "```py")]
    summary = {"verdict": "Needs work", "summary": "See above.", "summary_internal": True}
    result = tools.ok(REVIEW, **TARGET, method="submit_review", comments=comments, **summary)
    assert [note["body"] for note in posted] == [
        "Why?",
        "Why?\n\n```suggestion:-0+0\nx = 1\n```",
        "Why?\n\n````suggestion:-0+0\n```py\n````",
        "Needs work\n\nSee above.",
    ]
    assert posted[0]["position"] == REFS | {"newLine": 3, "paths": {"oldPath": "a.py", "newPath": "a.py"}}
    assert [note["internal"] for note in (*result["comments"], result["summary"])] == [False, False, False, True]


def test_a_suggestion_may_hold_code_that_starts_with_a_slash(tools, posted):
    code = "// why\n  /* how */\n/** doc */\n/usr/bin/env sh\n/ab+/.test(x)\n/>\n/ 2\n/merge"
    tools.ok(REVIEW, **TARGET, method="submit_review", comments=[COMMENT | {"suggestion": code}])
    assert posted[0]["body"] == f"Why?\n\n```suggestion:-0+0\n{code}\n```"


def test_a_review_needs_no_summary(tools, posted):
    assert tools.ok(REVIEW, **TARGET, method="submit_review", comments=[COMMENT], summary=" ")["summary"] is None
    assert len(posted) == 1


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("create_note", {"body": "/merge"}, "quick action"),
        ("reply_discussion", {"body": "a\n\r/merge", "discussion_id": "6a9c"}, "quick action"),
        ("create_diff_note", {"body": " /close", "new_path": "a", "new_line": 1}, "quick action"),
        ("submit_review", {"comments": [COMMENT, COMMENT | {"body": "/merge"}]}, "comments[1].body"),
        ("submit_review", {"comments": [COMMENT, COMMENT | {"body": "````", "suggestion": "````\n/merge"}]}, "quick"),
        ("submit_review", {"comments": [COMMENT], "verdict": "/approve"}, "Line 1 of verdict"),
        ("submit_review", {"comments": [COMMENT], "summary": "Fine\n/merge"}, "Line 2 of summary"),
        ("submit_review", {"comments": [COMMENT, {"file": "a", "body": "b"}]}, "comments[1]: Give old_line or"),
        ("submit_review", {"comments": [{"file": "a", "body": "b", "old_line": 1, "suggestion": "c"}]}, "new_line"),
        ("submit_review", {"comments": [COMMENT, COMMENT | {"body": " "}]}, "body"),
        ("create_diff_note", {"body": "Hi", "new_path": "a"}, "old_line or new_line"),
        ("create_note", {"body": "Hi", "sha": HEAD}, "only when method is approve"),
        ("resolve_discussion", {"discussion_id": "6a9c"}, "Give resolved"),
        ("resolve_discussion", {"discussion_id": "6a9c", "resolved": True, "merge_request_iid": 43}, "not found"),
        ("resolve_discussion", {"discussion_id": "ffff", "resolved": True}, "discussion of acme/shop!42"),
        ("reply_discussion", {"discussion_id": "ffff", "body": "Hi"}, "discussion of acme/shop!42"),
        ("submit_review", {"comments": [COMMENT | {"suggestion": "`\r``\n/la\rbel ~x"}]}, "with its suggestion"),
        ("approve", {"sha": ""}, "sha"),
        ("approve", {"sha": STALE}, f"which is {HEAD}"),
    ],
)
def test_a_bad_review_writes_nothing(gitlab, tools, posted, method, arguments, cause):
    approved_by(gitlab)
    assert cause in tools.error(REVIEW, method=method, **TARGET | arguments)
    assert gitlab.writes == []


def test_a_review_that_fails_midway_names_what_was_posted(gitlab, tools, posted):
    create = gitlab.graph["createDiffNote"]
    gitlab.graph["createDiffNote"] = lambda input: {"errors": ["Line code is invalid"]} if posted else create(input)
    text = tools.error(REVIEW, **TARGET, method="submit_review", comments=[COMMENT] * 3, summary="Done")
    assert "comments[0] as gid://gitlab/Note/1. comments[1] failed" in text
    assert "Line code is invalid Not sent: comments[2], summary." in text
    assert len(gitlab.writes) == 2
    assert "first note, comments[0]" in tools.error(REVIEW, **TARGET, method="submit_review", comments=[COMMENT])


def test_a_note_lost_to_a_server_error_is_reported_as_uncertain(gitlab, tools, posted):
    create = gitlab.graph["createDiffNote"]

    def create_then_break(input):
        gitlab.graph = Answer({}, 500)
        return create(input)

    gitlab.graph["createDiffNote"] = create_then_break
    text = tools.error(REVIEW, **TARGET, method="submit_review", comments=[COMMENT], summary="Done")
    assert "Note/1. summary may or may not have been posted" in text
    assert len(gitlab.writes) == 2


@pytest.mark.parametrize(
    ("method", "guard", "approver", "status", "writes"),
    [
        ("approve", {}, "ann", "approved", [("approve", {})]),
        ("approve", {"sha": HEAD}, "ann", "approved", [("approve", {"sha": HEAD})]),
        ("approve", {"sha": HEAD}, "me", "already_approved", []),
        ("unapprove", {}, "me", "unapproved", [("unapprove", None)]),
        ("unapprove", {}, "ann", "not_approved", []),
    ],
)
def test_approving_and_unapproving_are_safe_to_repeat(gitlab, tools, method, guard, approver, status, writes):
    approved_by(gitlab, approver)
    assert tools.ok(REVIEW, **TARGET, method=method, **guard) == {"status": status, "diff_head_sha": HEAD}
    assert [(write.path.removeprefix(f"{PATH}/"), write.body) for write in gitlab.writes] == writes


def test_a_standing_approval_warns_of_newer_commits(gitlab, tools):
    approved_by(gitlab, "me")
    result = tools.ok(REVIEW, **TARGET, method="approve", sha=STALE)
    assert (result["status"], result["diff_head_sha"]) == ("already_approved", HEAD)
    assert "newer commits" in result["warnings"][0]


@pytest.mark.parametrize(("status", "told"), [(401, "may not approve"), (409, "SHA does not match")])
def test_a_refused_approval_is_not_blamed_on_the_token(gitlab, tools, status, told):
    approved_by(gitlab)
    gitlab.rest[f"POST {PATH}/approve"] = Answer({"message": "SHA does not match"}, status)
    assert told in tools.error(REVIEW, **TARGET, method="approve", sha=HEAD)


def test_duo_is_appended_to_the_reviewers(gitlab, tools):
    gitlab.graph["mergeRequestSetReviewers"] = {"mergeRequest": {"reviewers": nodes(DUO)}}
    assert tools.ok(REVIEW, **TARGET, method="post_duo_review") == {"status": "review_requested", "diff_head_sha": HEAD}
    sent = gitlab.arguments("mergeRequestSetReviewers")["input"]
    assert (sent["reviewerUsernames"], sent["operationMode"]) == (["GitLabDuo"], "APPEND")


def test_an_instance_without_duo_says_so(gitlab, tools):
    gitlab.graph["mergeRequestSetReviewers"] = {"mergeRequest": {"reviewers": nodes({"username": "ann"})}}
    assert "not available" in tools.error(REVIEW, **TARGET, method="post_duo_review")


@pytest.mark.parametrize(
    ("state", "status", "asked"),
    [("REVIEWED", "review_requested", [DUO["id"]]), ("REVIEW_STARTED", "already_in_progress", [])],
)
def test_duo_is_asked_again_unless_it_is_at_work(gitlab, tools, found, state, status, asked):
    found["reviewers"] = nodes(DUO | {"mergeRequestInteraction": {"reviewState": state}})
    gitlab.graph["mergeRequestReviewerRereview"] = {}
    assert tools.ok(REVIEW, **TARGET, method="post_duo_review")["status"] == status
    assert [write["variables"]["user"] for write in gitlab.writes] == asked


@pytest.mark.parametrize(("given", "squash"), [({}, True), ({"squash": False}, False)])
def test_a_merge_keeps_the_squash_setting_unless_told(gitlab, tools, found, given, squash):
    found["squash"] = True
    gitlab.graph["mergeRequestAccept"] = {"mergeRequest": found}
    assert tools.ok(ACCEPT, **TARGET, sha=HEAD, **given)["status"] == "merging"
    sent = gitlab.arguments("mergeRequestAccept")["input"]
    assert sent == {"projectPath": "acme/shop", "iid": "42", "sha": HEAD, "squash": squash}


@pytest.mark.parametrize("strategy", ["merge_when_checks_pass", "merge_train", "add_to_merge_train_when_checks_pass"])
def test_a_strategy_schedules_the_merge(gitlab, tools, found, strategy):
    gitlab.graph["mergeRequestAccept"] = {"mergeRequest": found | {"autoMergeStrategy": strategy}}
    options = {"squash": True, "commit_message": "m", "squash_commit_message": "s", "should_remove_source_branch": True}
    result = tools.ok(ACCEPT, **TARGET, sha=HEAD, strategy=strategy, **options)
    assert (result["status"], result["auto_merge_strategy"]) == ("auto_merge_scheduled", strategy)
    sent = {"strategy": strategy.upper(), "commitMessage": "m", "squashCommitMessage": "s"}
    assert (
        gitlab.arguments("mergeRequestAccept")["input"].items() >= (sent | {"shouldRemoveSourceBranch": True}).items()
    )


@pytest.mark.parametrize(
    ("state", "status"),
    [
        ({"state": "merged"}, "already_merged"),
        ({"autoMergeEnabled": True}, "already_scheduled"),
        ({"state": "locked", "mergeOngoing": True}, "merging"),
    ],
)
def test_a_repeated_merge_writes_nothing(gitlab, tools, found, state, status):
    found |= state
    assert tools.ok(ACCEPT, **TARGET, sha=HEAD, strategy="merge_when_checks_pass")["status"] == status
    assert gitlab.writes == []


@pytest.mark.parametrize(
    ("state", "cause"),
    [({}, "not the merge request's head"), ({"autoMergeEnabled": True}, HEAD), ({"state": "closed"}, "closed")],
)
def test_a_stale_or_closed_merge_request_is_not_merged(gitlab, tools, found, state, cause):
    found |= state
    assert cause in tools.error(ACCEPT, **TARGET, sha=STALE, strategy="merge_when_checks_pass")
    assert gitlab.writes == []


def refuse_merge(gitlab, found, message, **change):
    def refuse(input):
        found.update(change)
        return {"errors": [message]}

    gitlab.graph["mergeRequestAccept"] = refuse


def test_losing_a_race_to_schedule_is_already_scheduled(gitlab, tools, found):
    refuse_merge(gitlab, found, "The merge request is already scheduled to be merged", autoMergeEnabled=True)
    assert tools.ok(ACCEPT, **TARGET, sha=HEAD, strategy="merge_train")["status"] == "already_scheduled"
    assert "already scheduled" in tools.error(ACCEPT, **TARGET, sha=HEAD)


@pytest.mark.parametrize(
    ("change", "told"),
    [({"diffHeadSha": STALE}, f"which is {STALE}"), ({"detailedMergeStatus": "NOT_APPROVED"}, "NOT_APPROVED")],
)
def test_a_refused_merge_says_why_and_is_sent_once(gitlab, tools, found, change, told):
    refuse_merge(gitlab, found, "This branch cannot be merged", **change)
    assert told in tools.error(ACCEPT, **TARGET, sha=HEAD)
    assert len(gitlab.writes) == 1


@pytest.mark.parametrize(
    ("status", "available", "advice"),
    [
        ("MERGEABLE", [], "Leave out strategy to merge now"),
        ("MERGEABLE", ["merge_train"], "Use merge_train."),
        ("DRAFT_STATUS", [], "No strategy is available"),
    ],
)
def test_a_strategy_that_is_not_available_says_what_to_do(gitlab, tools, found, status, available, advice):
    refuse_merge(gitlab, found, "The merge failed", detailedMergeStatus=status, availableAutoMergeStrategies=available)
    assert advice in tools.error(ACCEPT, **TARGET, sha=HEAD, strategy="merge_when_checks_pass")
    assert len(gitlab.writes) == 1


@pytest.mark.parametrize(("enforced", "told"), [(True, "always squashes"), (False, "never squashes")])
def test_a_merge_is_refused_if_the_project_would_overrule_squash(gitlab, tools, found, enforced, told):
    found |= {"squashReadOnly": True, "squashOnMerge": enforced}
    gitlab.graph["mergeRequestAccept"] = {"mergeRequest": found}
    assert told in tools.error(ACCEPT, **TARGET, sha=HEAD, squash=not enforced)
    assert gitlab.writes == []
    assert tools.ok(ACCEPT, **TARGET, sha=HEAD, squash=enforced)["status"] == "merging"
