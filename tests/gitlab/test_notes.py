import pytest

from tests.gitlab.merge_request import GLOBAL_ID, PATH, TARGET, THREAD, accept_notes, serve
from tests.gitlab.standin import nodes

ITEM_ID = "gid://gitlab/WorkItem/77"


@pytest.fixture
def posted(gitlab):
    serve(gitlab)
    public, internal = {"id": f"{THREAD}0", "notes": nodes({"internal": False})}, nodes({"internal": True})
    pages = {None: nodes(public, cursor="more"), "more": nodes({"id": THREAD, "notes": internal})}
    notes = {"__typename": "WorkItemWidgetNotes", "discussions": lambda after=None, **_: pages[after]}
    item = {"id": ITEM_ID, "widgets": [{"__typename": "WorkItemWidgetLabels"}, notes]}
    items = {iid: item | {"userPermissions": {"markNoteAsInternal": iid == "5"}} for iid in ("5", "7")}
    gitlab.graph["namespace"] = {"workItem": lambda iid: items.get(iid)}
    gitlab.rest["GET /groups/3"] = {"full_path": "acme"}
    gitlab.older = True
    return accept_notes(gitlab)


def located(gitlab, target):
    return {name: gitlab.base + value if name == "url" else value for name, value in target.items()}


@pytest.mark.parametrize(
    "target", [TARGET, {"url": "/acme/shop/-/merge_requests/42#note_1"}, {"url": "/acme/shop", "merge_request_iid": 42}]
)
def test_a_note_goes_to_the_merge_request(gitlab, tools, posted, target):
    result = tools.ok("save_note", **located(gitlab, target), body="See a/b")
    assert result == {"id": "gid://gitlab/Note/1", "url": "u", "internal": False, "discussion_id": THREAD}
    assert posted == [{"noteableId": GLOBAL_ID, "body": "See a/b", "internal": False}]


@pytest.mark.parametrize(
    ("target", "path"),
    [
        ({"project_id": "acme/shop", "work_item_iid": 5}, "acme/shop"),
        ({"group_id": "3", "work_item_iid": 5}, "acme"),
        ({"url": "/acme/shop/-/issues/5"}, "acme/shop"),
        ({"url": "/acme/shop/-/work_items/5"}, "acme/shop"),
        ({"url": "/groups/acme/-/epics/5"}, "acme"),
    ],
)
def test_an_internal_reply_goes_to_the_work_item(gitlab, tools, posted, target, path):
    assert tools.ok("save_note", **located(gitlab, target), body="Yes", internal=True, discussion_id=THREAD)["internal"]
    assert {given["fullPath"] for name, given in gitlab.fields if name == "namespace"} == {path}
    assert posted == [{"noteableId": ITEM_ID, "body": "Yes", "internal": True, "discussionId": THREAD}]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (TARGET | {"body": "Fine\n/merge"}, "Line 2 of body"),
        (TARGET | {"internal": True, "discussion_id": THREAD}, "thread is public"),
        ({"url": "/acme/shop/-/issues/5", "internal": True, "discussion_id": f"{THREAD}0"}, "thread is public"),
        ({"url": "/acme/shop/-/issues/7", "internal": True}, "may not write internal notes"),
        (TARGET | {"body": "\r/close"}, "quick action"),
        (TARGET | {"body": "\ufeff```\n```\n/close"}, "quick action"),
        (TARGET | {"body": " \n"}, "body is blank"),
        (TARGET | {"discussion_id": "gid://gitlab/Note/1"}, "gid://gitlab/Discussion/<id>"),
        (TARGET | {"work_item_iid": 5}, "at most one"),
        (TARGET | {"group_id": "acme"}, "names a merge request"),
        (TARGET | {"merge_request_iid": 43}, "acme/shop!43 was not found"),
        ({"project_id": "acme/shop", "work_item_iid": 6}, "Work item 6 of"),
        (TARGET | {"discussion_id": "ffff"}, "discussion of acme/shop!42"),
        ({"url": "/acme/shop/-/issues/5", "discussion_id": "ffff"}, "discussion of acme/shop#5"),
        ({"url": "/groups/acme/-/issues/5"}, "an issue belongs to a project"),
        ({"url": "/acme/shop"}, "merge request or a work item"),
        ({"url": "/acme/shop/-/merge_requests/42", "work_item_iid": 5}, "names a merge request"),
        ({"url": "/acme/shop/-/issues/5", "merge_request_iid": 42}, "url must end in"),
    ],
)
def test_a_bad_note_is_refused_before_any_write(gitlab, tools, posted, arguments, cause):
    assert cause in tools.error("save_note", **{"body": "Hi"} | located(gitlab, arguments))
    assert gitlab.writes == []


@pytest.mark.parametrize(("errors", "told"), [(["Discussion is locked"], "Discussion is locked"), ([], "unknown")])
def test_a_reply_without_a_note_is_a_failure(gitlab, tools, posted, errors, told):
    gitlab.graph["createNote"] = {"errors": errors}
    assert told in tools.error("save_note", **TARGET, body="Hi")
    assert len(gitlab.writes) == 1


def role(level, *, administrator=False):
    project = {"maxAccessLevel": {"integerValue": level}}
    return {"project": project, "userPermissions": {"adminMergeRequest": administrator}}


REVIEW = {"method": "submit_review", "comments": [{"file": "a", "body": "b", "new_line": 1}]}
INTERNAL = [
    ("save_note", {"body": "Secret", "internal": True}),
    ("save_merge_request_review", {"method": "create_note", "body": "Secret", "internal": True}),
    ("save_merge_request_review", REVIEW | {"summary": "Secret", "summary_internal": True}),
]
REFS = dict.fromkeys(["baseSha", "startSha", "headSha"], "a")


@pytest.mark.parametrize(("tool", "arguments"), INTERNAL)
@pytest.mark.parametrize("level", [0, 10])
def test_a_guests_internal_note_is_refused_before_anything_is_posted(gitlab, tools, tool, arguments, level):
    serve(gitlab, diffRefs=REFS, **role(level))
    posted = accept_notes(gitlab, may_be_internal=False)
    assert "may not write internal notes" in tools.error(tool, **TARGET, **arguments)
    assert posted == []


@pytest.mark.parametrize("user", [role(15), role(0, administrator=True)])
def test_a_planner_or_an_administrator_replies_in_an_internal_thread(gitlab, tools, posted, user):
    serve(gitlab, **user)
    gitlab.rest[f"GET {PATH}/discussions/6a9c"] = {"notes": [{"internal": True}]}
    assert tools.ok("save_note", **TARGET, body="Secret", internal=True, discussion_id=THREAD)["internal"]


@pytest.mark.parametrize(("tool", "arguments"), INTERNAL)
@pytest.mark.parametrize(("errors", "told"), [([], "deleted at once"), (["No"], "may still be public")])
def test_a_note_that_comes_out_public_all_the_same_is_withdrawn(gitlab, tools, tool, arguments, errors, told):
    serve(gitlab, diffRefs=REFS)
    posted = accept_notes(gitlab, may_be_internal=False)
    gitlab.graph["destroyNote"] = {"errors": errors}
    assert told in tools.error(tool, **TARGET, **arguments)
    assert gitlab.arguments("destroyNote")["input"] == {"id": f"gid://gitlab/Note/{len(posted)}"}


def test_code_that_starts_with_a_slash_is_posted(tools, posted):
    body = "```js\n// why\n/close\n```\n/usr/bin is fine"
    tools.ok("save_note", **TARGET, body=body)
    assert posted[0]["body"] == body
