import pytest

from tests.gitlab.standin import nodes
from tests.gitlab.work_item_data import SHOP, community_edition, item, located, row, serve

NO_MORE = {"has_next_page": False, "end_cursor": None}
VIEW_ID = "gid://gitlab/WorkItems::SavedViews::SavedView/3"
NOTE = {"id": "n1", "body": "Hi", "author": {"username": "kim"}, "discussion": {"id": "d1"}}
RELATED = {"iid": "5", "title": "Fix", "state": "opened", "project": {"fullPath": "acme/shop"}}


def widget(name, **fields):
    return {"__typename": f"WorkItemWidget{name}", **fields}


FREE = [
    widget("Assignees", assignees=nodes({"id": "gid://gitlab/User/3", "username": "lee"})),
    widget("Labels", labels=nodes({"title": "bug"})),
    widget("Milestone", milestone=None),
    widget("StartAndDueDate", dueDate="2026-03-01"),
    widget("Hierarchy", parent=item(7)),
    widget("Notes", notes=nodes(NOTE, cursor="next")),
    widget("Development", relatedMergeRequests=nodes(RELATED)),
]
DETAILS = row() | {"description": "Text", "confidential": False, "closed_at": None, "author": "kim"}
FREE_DETAILS = DETAILS | {
    "assignees": [{"id": 3, "username": "lee"}],
    "labels": ["bug"],
    "milestone": None,
    "start_date": None,
    "due_date": "2026-03-01",
    "parent": {"id": "gid://gitlab/WorkItem/97", "iid": 7, "title": "Fix login", "web_url": "w"},
}


def serve_item(gitlab, widgets):
    serve(gitlab, item(description="Text", author={"username": "kim"}, widgets=widgets))


def serve_view(gitlab, filters, **fields):
    serve(gitlab, item(), savedViews=nodes({"id": VIEW_ID, "name": "Mine", "filters": filters, **fields}))


def test_get_work_item_gives_its_widgets_as_fields(gitlab, tools):
    paid = [widget("Weight", weight=3), widget("HealthStatus", healthStatus="atRisk"), widget("Status", status=None)]
    serve_item(gitlab, FREE + paid)
    expected = FREE_DETAILS | {"weight": 3, "health_status": "atRisk", "status": None}
    assert tools.ok("get_work_item", **SHOP, work_item_iid=42, notes_first=5) == expected
    assert len(gitlab.seen) == 1


@pytest.mark.parametrize(
    ("target", "path"),
    [
        ({"url": "/acme/shop/-/work_items/42"}, "acme/shop"),
        ({"url": "/acme/shop/-/issues/42#note_1"}, "acme/shop"),
        ({"url": "/acme/shop/-/issues/incident/42/timeline"}, "acme/shop"),
        ({"url": "/groups/acme/-/epics/42"}, "acme"),
        ({"url": "/acme/shop", "work_item_iid": 42}, "acme/shop"),
        ({"project_id": "7", "work_item_iid": 42}, "acme/shop"),
        ({"group_id": "2", "work_item_iid": 42}, "acme"),
    ],
)
def test_every_way_to_name_an_item_reaches_it(gitlab, tools, target, path):
    gitlab.rest = {"GET /projects/7": {"path_with_namespace": "acme/shop"}, "GET /groups/2": {"full_path": "acme"}}
    serve_item(gitlab, [])
    assert tools.ok("get_work_item", **located(gitlab, target)) == DETAILS
    assert gitlab.arguments("namespace") == {"fullPath": path}


@pytest.mark.parametrize(
    ("target", "problem"),
    [
        ({**SHOP, "work_item_iid": 1}, "Work item 1 of"),
        ({"project_id": "no/such", "work_item_iid": 42}, "The project or group"),
        ({"url": "/groups/acme/-/issues/42"}, "an issue belongs to a project"),
        ({"url": "/acme/shop/-/epics/42"}, "an epic to a group"),
        ({"url": "/acme/shop/-/merge_requests/42"}, "url must end in"),
        (SHOP, "Give url, or"),
        ({**SHOP, "work_item_iid": 42, "notes_first": 1, "notes_last": 1}, "at most one of"),
        ({**SHOP, "work_item_iid": 42, "include": ["notes", "related_merge_requests"]}, "include"),
    ],
)
def test_get_work_item_says_what_is_wrong(gitlab, tools, target, problem):
    serve_item(gitlab, [])
    assert problem in tools.error("get_work_item", **located(gitlab, target))


@pytest.mark.parametrize(
    ("paging", "sent"),
    [
        ({}, {"first": 100}),
        ({"first": 5, "after": "a"}, {"first": 5, "after": "a"}),
        ({"last": 3}, {"last": 3}),
        ({"before": "b"}, {"last": 100, "before": "b"}),
        ({"first": 5, "before": "b"}, {"first": 5, "before": "b"}),
    ],
)
@pytest.mark.parametrize("tool", ["get_work_item", "get_workitem_notes"])
def test_notes_page_in_both_directions(gitlab, tools, tool, paging, sent):
    serve_item(gitlab, FREE)
    if tool == "get_work_item":
        paging = {"include": ["notes"]} | {f"notes_{name}": value for name, value in paging.items()}
    result = tools.ok(tool, **SHOP, work_item_iid=42, **paging)
    assert {name: value for name, value in gitlab.arguments("notes").items() if name != "filter"} == sent
    assert [(note["body"], note["author"], note["discussion_id"]) for note in result["notes"]] == [("Hi", "kim", "d1")]
    if tool == "get_work_item":
        backward = {"hasPreviousPage": False, "startCursor": None}
        assert result["pageInfo"] == {"hasNextPage": True, "endCursor": "next", **backward}
    else:
        backward = {"has_previous_page": False, "start_cursor": None}
        assert result["page_info"] == {"has_next_page": True, "end_cursor": "next", **backward}


@pytest.mark.parametrize(
    ("paging", "sent"),
    [
        ({}, {"first": 20}),
        ({"mr_page_size": 3, "mr_pagination_cursor": "old"}, {"first": 3, "after": "old"}),
        (
            {"mr_page_size": 3, "mr_pagination_cursor": "old"}
            | {"related_merge_requests_first": 20, "related_merge_requests_after": "new"},
            {"first": 20, "after": "new"},
        ),
    ],
)
def test_related_merge_requests_take_the_old_and_the_new_parameters(gitlab, tools, paging, sent):
    serve_item(gitlab, FREE)
    result = tools.ok("get_work_item", **SHOP, work_item_iid=42, include=["related_merge_requests"], **paging)
    assert gitlab.arguments("relatedMergeRequests") == sent
    assert [(each["iid"], each["project"]) for each in result["related_merge_requests"]] == [(5, "acme/shop")]


def test_an_epic_has_no_related_merge_requests(gitlab, tools):
    serve_item(gitlab, [])
    result = tools.ok("get_work_item", group_id="acme", work_item_iid=42, include=["related_merge_requests"])
    assert result == DETAILS | {"related_merge_requests": [], "pageInfo": {"hasNextPage": False, "endCursor": None}}


def test_the_community_edition_gives_an_item_without_its_paid_widgets(gitlab, tools, monkeypatch):
    community_edition(gitlab, monkeypatch)
    serve_item(gitlab, [*FREE, widget("Weight", weight=3)])
    assert tools.ok("get_work_item", **SHOP, work_item_iid=42) == FREE_DETAILS
    assert tools.ok("get_work_item", **SHOP, work_item_iid=42, include=["notes"])["notes"][0]["body"] == "Hi"


def test_a_plain_list_needs_no_paid_or_recent_feature(gitlab, tools, monkeypatch):
    community_edition(gitlab, monkeypatch)
    serve(gitlab, item(), item(43, state="CLOSED"))
    result = tools.ok("list_work_items", group_id="acme", label_name=[], status={})
    assert result == {"work_items": [row(), row(43) | {"state": "closed"}], "page_info": NO_MORE}
    sent = {"includeDescendants": True, "state": "all", "sort": "CREATED_DESC", "first": 20}
    assert gitlab.arguments("workItems") == sent


@pytest.mark.parametrize("paid", [{"health_status_filter": "atRisk"}, {"status": {"name": "Doing"}}])
def test_a_filter_that_the_instance_lacks_is_refused_and_not_dropped(gitlab, tools, monkeypatch, paid):
    community_edition(gitlab, monkeypatch)
    serve(gitlab, item())
    assert "lacks a feature" in tools.error("list_work_items", **SHOP, **paid)


@pytest.mark.parametrize(
    ("name", "value", "argument", "sent"),
    [
        ("state", "opened", "state", None),
        ("search", 'a "b" }', "search", None),
        ("author_username", "kim", "authorUsername", None),
        ("assignee_usernames", ["kim", "lee"], "assigneeUsernames", None),
        ("author_username", "@kim", "authorUsername", "kim"),
        ("assignee_usernames", ["@kim"], "assigneeUsernames", ["kim"]),
        ("label_name", ["bug"], "labelName", None),
        ("milestone_title", ["1.0"], "milestoneTitle", None),
        ("milestone_wildcard_id", "NONE", "milestoneWildcardId", None),
        ("types", ["TASK"], "types", None),
        ("created_after", "2026-03-01", "createdAfter", "2026-03-01T00:00:00+00:00"),
        ("created_after", "2026-03-01+09:00", "createdAfter", "2026-03-01T00:00:00+09:00"),
        ("created_before", "2026-03-01T09:00:00+09:00", "createdBefore", None),
        ("updated_after", "2026-03-01T09:00:00Z", "updatedAfter", "2026-03-01T09:00:00+00:00"),
        ("updated_before", "2026-03-01T09:00:00-05:00", "updatedBefore", None),
        ("due_after", "2026-03-02T00:00:00+00:00", "dueAfter", None),
        ("due_before", "2026-03-03T00:00:00+00:00", "dueBefore", None),
        ("sort", "UPDATED_ASC", "sort", None),
        ("first", 3, "first", None),
        ("after", "cursor", "after", None),
        ("health_status_filter", "atRisk", "healthStatusFilter", None),
        ("status", {"name": "Doing"}, "status", None),
    ],
)
def test_each_filter_reaches_gitlab(gitlab, tools, name, value, argument, sent):
    serve(gitlab, item())
    tools.ok("list_work_items", **SHOP, **{name: value})
    assert gitlab.arguments("workItems")[argument] == (sent or value)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"due_after": "last week"}, "due_after must be an ISO 8601"),
        ({"milestone_title": ["1.0"], "milestone_wildcard_id": "ANY"}, "at most one of"),
        ({"group_id": "acme"}, "exactly one of"),
    ],
)
def test_a_bad_list_is_refused_before_any_request(gitlab, tools, arguments, problem):
    assert problem in tools.error("list_work_items", **SHOP, **arguments)
    assert gitlab.seen == []


@pytest.mark.parametrize("tool", ["list_work_items", "get_work_item_types"])
def test_a_list_that_gitlab_withholds_is_not_an_empty_one(gitlab, tools, tool):
    serve(gitlab, workItems=None)
    assert "was not found" in tools.error(tool, **SHOP)


def test_a_saved_view_is_replayed_and_names_the_filters_left_over(gitlab, tools):
    stored = {
        "labelName": ["on_track"],
        "confidential": False,
        "types": ["issue"],
        "healthStatusFilter": "on_track",
        "assigneeWildcardId": "none",
        "not": {"healthStatusFilter": ["at_risk"], "authorUsername": ["kim"]},
        "or": {},
        "fullPath": "acme/shop",
        "first": 1000,
        "novel) {": "x",
    }
    warnings = [{"field": "label_name", "message": "1 label(s) not found"}]
    serve_view(gitlab, stored, sort="DUE_DATE_ASC", filterWarnings=warnings)
    result = tools.ok("get_saved_view_work_items", group_id="acme", saved_view_id=VIEW_ID, first=5, after="a")
    assert result == {
        "saved_view": {"id": VIEW_ID, "name": "Mine", "description": None, "filters": stored, "sort": "DUE_DATE_ASC"},
        "unapplied_filters": ["first", "novel) {"],
        "filter_warnings": warnings,
        "work_items": [row()],
        "page_info": NO_MORE,
    }
    assert gitlab.arguments("savedViews")["id"] == VIEW_ID
    assert [sent["fullPath"] for name, sent in gitlab.fields if name == "namespace"] == ["acme", "acme/shop"]
    assert gitlab.arguments("workItems") == {
        "labelName": ["on_track"],
        "confidential": False,
        "types": ["ISSUE"],
        "healthStatusFilter": "onTrack",
        "assigneeWildcardId": "NONE",
        "not": {"healthStatusFilter": ["atRisk"], "authorUsername": ["kim"]},
        "includeDescendants": True,
        "sort": "DUE_DATE_ASC",
        "first": 5,
        "after": "a",
    }


def test_a_saved_view_without_filters_works_on_the_community_edition(gitlab, tools, monkeypatch):
    community_edition(gitlab, monkeypatch)
    serve_view(gitlab, None)
    result = tools.ok("get_saved_view_work_items", **SHOP, saved_view_id="3")
    assert (result["work_items"], result.keys()) == ([row()], {"saved_view", "work_items", "page_info"})


@pytest.mark.parametrize("views", [None, nodes(), nodes(None)])
def test_an_unknown_saved_view_is_not_found(gitlab, tools, views):
    serve(gitlab, savedViews=views)
    assert "was not found" in tools.error("get_saved_view_work_items", **SHOP, saved_view_id=VIEW_ID)


@pytest.mark.parametrize("paid", [True, False])
def test_types_list_their_widgets_and_on_a_paid_tier_their_statuses(gitlab, tools, monkeypatch, paid):
    statuses = [{"id": "s1", "name": "Doing"}]
    definitions = [
        widget("DefinitionGeneric", type="NOTES"),
        widget("DefinitionStatus", type="STATUS", allowedStatuses=statuses),
    ]
    serve(gitlab, workItemTypes=nodes({"id": "t1", "name": "Task", "iconName": "i", "widgetDefinitions": definitions}))
    if not paid:
        community_edition(gitlab, monkeypatch)
    task = {"id": "t1", "name": "Task", "icon_name": "i", "widget_types": ["NOTES", "STATUS"]}
    expected = task | ({"statuses": statuses} if paid else {})
    assert tools.ok("get_work_item_types", url=f"{gitlab.base}/acme/shop") == {"work_item_types": [expected]}
