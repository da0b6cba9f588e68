import pytest

from tests.gitlab.merge_request import GLOBAL_ID, TARGET, THREAD, accept_notes, serve
from tests.gitlab.standin import nodes

ITEM_ID = "gid://gitlab/WorkItem/77"


@pytest.fixture
def posted(gitlab):
    serve(gitlab)
    pages = {None: nodes({"id": f"{THREAD}0"}, cursor="more"), "more": nodes({"id": THREAD})}
    notes = {"__typename": "WorkItemWidgetNotes", "discussions": lambda after=None, **_: pages[after]}
    item = {"id": ITEM_ID, "widgets": [{"__typename": "WorkItemWidgetLabels"}, notes]}
    gitlab.graph["namespace"] = {"workItem": lambda iid: item if iid == "5" else None}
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
        (TARGET | {"body": "Fine\n  /merge"}, "Line 2 of body"),
        (TARGET | {"body": "\r/close"}, "quick action"),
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
