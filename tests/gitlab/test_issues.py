import pytest

from tests.support.service import Answer

ISSUE = {
    "id": 900,
    "iid": 42,
    "title": "Fix login",
    "author": {"username": "kim", "avatar_url": "a"},
    "assignees": [{"id": 3, "username": "lee", "avatar_url": "a"}],
    "milestone": None,
    "references": {"full": "acme/shop#42"},
    "_links": {"self": "s"},
}
COMPACT = {
    "id": 900,
    "iid": 42,
    "title": "Fix login",
    "author": "kim",
    "assignees": [{"id": 3, "username": "lee"}],
    "milestone": None,
    "reference": "acme/shop#42",
}


@pytest.mark.parametrize("project", ["acme/shop", "acme%2Fshop"])
def test_get_issue_is_compact(gitlab, tools, project):
    gitlab.rest["GET /projects/acme%2Fshop/issues/42"] = ISSUE
    assert tools.ok("get_issue", id=project, issue_iid=42) == COMPACT


def test_an_unknown_issue_is_not_found(tools):
    assert "Not found" in tools.error("get_issue", id="7", issue_iid=1)


def test_create_issue_sends_every_field(gitlab, tools):
    kept = {"labels": ["bug"], "confidential": True}
    gitlab.rest["POST /projects/7/issues"] = Answer(ISSUE | kept | {"milestone": {"id": 5}, "epic": {"id": 8}}, 201)
    fields = {
        "title": "Fix login",
        "description": "See a/b",
        "assignee_ids": [3],
        "milestone_id": 5,
        "labels": ["bug"],
        "confidential": True,
        "epic_id": 8,
    }
    assert tools.ok("create_issue", id="7", **fields) == COMPACT | kept
    assert gitlab.sent("POST").body == fields


def test_create_issue_sends_no_paid_field_unasked(gitlab, tools):
    gitlab.rest["POST /projects/7/issues"] = Answer(ISSUE, 201)
    tools.ok("create_issue", id="7", title="T", description="")
    assert gitlab.sent("POST").body == {"title": "T", "confidential": False}


def test_create_issue_refuses_a_quick_action(gitlab, tools):
    assert "Line 2 of description" in tools.error("create_issue", id="7", title="T", description="Hi\r\n/close")
    assert gitlab.seen == []


@pytest.mark.parametrize(
    "fields", [{"assignee_ids": [3, 4]}, {"milestone_id": 5}, {"labels": ["a"]}, {"confidential": True}, {"epic_id": 8}]
)
def test_create_issue_names_what_gitlab_dropped(gitlab, tools, fields):
    gitlab.rest["POST /projects/7/issues"] = Answer(ISSUE, 201)
    warning, _causes = tools.ok("create_issue", id="7", title="T", **fields)["warnings"]
    assert next(iter(fields)) in warning
