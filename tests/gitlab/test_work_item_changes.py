import pytest

from tests.gitlab.standin import TOKEN, nodes, paged
from tests.gitlab.work_item_data import SHOP, community_edition, item, located, row, saving, serve

NEW = {**SHOP, "title": "Fix login", "type_name": " tASK "}
OLD = {**SHOP, "work_item_iid": 42}
CREATED = {"namespacePath": "acme/shop", "title": "Fix login", "workItemTypeId": "t2"}
LABELS = [
    *({"id": 100 + number, "name": f"bug {number}"} for number in range(120)),
    {"id": 1, "name": "bug", "is_project_label": False},
    {"id": 2, "name": "bug", "is_project_label": True},
    {"id": 3, "name": "ui"},
]
MILESTONES = [{"id": 1000 + number, "title": f"1.{number}"} for number in range(120)]
STATUS = "gid://gitlab/WorkItems::Statuses::Custom::Status/4"


def gid(model, *numbers):
    return [f"gid://gitlab/{model}/{number}" for number in numbers]


@pytest.fixture(autouse=True)
def shop(gitlab):
    types = nodes({"id": "t1", "name": "Issue"}, {"id": "t2", "name": "Task"})
    mine, theirs = ({"userPermissions": {"setWorkItemMetadata": allowed}} for allowed in (True, False))
    serve(gitlab, item(**mine), item(40, **theirs), item(41, **theirs, confidential=True), workItemTypes=types)
    gitlab.graph |= saving() | {"workItemAddLinkedItems": {"errors": []}}
    gitlab.rest["GET /projects/acme%2Fshop"] = {"id": 7, "path_with_namespace": "acme/shop"}
    for scope in ("projects/acme%2Fshop", "groups/acme"):
        gitlab.rest[f"GET /{scope}/labels"] = lambda request: paged(
            [label for label in LABELS if request.query.get("search", "").lower() in label["name"]]
        )(request)
        gitlab.rest[f"GET /{scope}/milestones"] = lambda request: paged(
            [each for each in MILESTONES if request.query.get("title") in (None, each["title"])]
        )(request)


def changes(gitlab):
    sent = dict(gitlab.arguments("workItemUpdate")["input"])
    assert [sent.pop("id")] == gid("WorkItem", 942)
    return sent


BOTH_MODES = [
    ({"description": "See a/b"}, {"descriptionWidget": {"description": "See a/b"}}),
    ({"confidential": False}, {"confidential": False}),
    ({"assignee_ids": [3, 4]}, {"assigneesWidget": {"assigneeIds": gid("User", 3, 4)}}),
    ({"milestone": " 1.7 "}, {"milestoneWidget": {"milestoneId": "gid://gitlab/Milestone/1007"}}),
    ({"milestone_id": "1110", "milestone": "1.7"}, {"milestoneWidget": {"milestoneId": "gid://gitlab/Milestone/1110"}}),
    ({"due_date": "2026-03-01", "start_date": ""}, {"startAndDueDateWidget": {"dueDate": "2026-03-01"}}),
    ({"parent_id": "97"}, {"hierarchyWidget": {"parentId": "gid://gitlab/WorkItem/97"}}),
]
PAID = [
    ({"weight": 0}, {"weightWidget": {"weight": 0}}),
    ({"health_status": "atRisk"}, {"healthStatusWidget": {"healthStatus": "atRisk"}}),
    ({"status_id": STATUS}, {"statusWidget": {"status": STATUS}}),
    ({"agent_plan": "Plan", "readiness_score": 0}, {"agentPlanWidget": {"content": "Plan", "readinessScore": 0}}),
    ({"is_fixed": False, "due_date": "2026-03-01"}, {"startAndDueDateWidget": {"isFixed": False}}),
    (
        {"is_fixed": True, "start_date": "2026-03-01"},
        {"startAndDueDateWidget": {"isFixed": True, "startDate": "2026-03-01"}},
    ),
]


@pytest.mark.parametrize(("fields", "sent"), BOTH_MODES + PAID)
def test_each_field_is_sent_alone_in_both_modes(gitlab, tools, fields, sent):
    assert tools.ok("save_work_item", **NEW, **fields) == {"action": "created", **row()}
    assert gitlab.arguments("workItemCreate")["input"] == CREATED | sent
    assert tools.ok("save_work_item", **OLD, **fields) == {"action": "updated", **row()}
    assert changes(gitlab) == sent


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        ({"state": "closed"}, {"stateEvent": "CLOSE"}),
        ({"state": "opened"}, {"stateEvent": "REOPEN"}),
        ({"description": ""}, {"descriptionWidget": {"description": ""}}),
        ({"assignee_ids": []}, {"assigneesWidget": {"assigneeIds": []}}),
        ({"clear_weight": True, "weight": 3}, {"weightWidget": {"weight": None}}),
        ({"clear_weight": False, "weight": 3}, {"weightWidget": {"weight": 3}}),
        ({"todo_action": "add"}, {"currentUserTodosWidget": {"action": "ADD"}}),
        (
            {"todo_action": "mark_as_done", "todo_id": "6"},
            {"currentUserTodosWidget": {"action": "MARK_AS_DONE", "todoId": "gid://gitlab/Todo/6"}},
        ),
        (
            {"add_labels": ["ui"], "add_label_ids": ["3", "8"], "remove_labels": ["bug"], "remove_label_ids": ["9"]},
            {"labelsWidget": {"addLabelIds": gid("Label", 3, 8), "removeLabelIds": gid("Label", 9, 2, 1)}},
        ),
    ],
)
def test_an_update_sends_only_what_changes(gitlab, tools, fields, sent):
    assert "warnings" not in tools.ok("save_work_item", **OLD, **fields)
    assert changes(gitlab) == sent


@pytest.mark.parametrize(
    "url", ["/acme/shop/-/issues/42", "/acme/shop/-/work_items/42?x=1", "/groups/acme/-/epics/42/"]
)
@pytest.mark.parametrize("tool", ["save_work_item", "create_work_item", "update_work_item"])
def test_an_items_url_updates_it_under_any_of_the_tools_names(gitlab, tools, tool, url):
    tools.ok(tool, url=gitlab.base + url, title="New")
    assert (changes(gitlab), len(gitlab.writes)) == ({"title": "New"}, 1)


@pytest.mark.parametrize(
    ("url", "scope"), [("/acme/shop", "/projects/acme%2Fshop"), ("/groups/acme/-/epics", "/groups/acme")]
)
def test_names_are_resolved_in_the_namespace_and_its_ancestors(gitlab, tools, url, scope):
    fields = {"labels": [" bug "], "label_ids": ["gid://gitlab/GroupLabel/8"], "milestone": "1.7"}
    tools.ok("save_work_item", url=gitlab.base + url, title="T", type_name="Issue", **fields)
    assert gitlab.arguments("workItemCreate")["input"]["labelsWidget"] == {"labelIds": gid("Label", 8, 2)}
    assert gitlab.sent("GET", f"{scope}/milestones").query["include_ancestors"] == "true"
    searches = [request.query for request in gitlab.requests if request.path == f"{scope}/labels"]
    assert [(query["page"], query["include_ancestor_groups"]) for query in searches] == [("1", "true"), ("2", "true")]


def test_an_alias_does_not_turn_a_create_into_an_update_or_the_reverse(gitlab, tools):
    assert "only when creating" in tools.error("create_work_item", **NEW, work_item_iid=42)
    assert "type_name when creating" in tools.error("update_work_item", **SHOP, title="T")
    assert gitlab.writes == []
    assert tools.ok("create_work_item", **NEW, url="", description="")["action"] == "created"


def test_many_label_names_do_not_cost_a_request_each(gitlab, tools):
    tools.ok("save_work_item", **OLD, add_labels=[f"bug {number}" for number in range(100)])
    assert changes(gitlab) == {"labelsWidget": {"addLabelIds": gid("Label", *range(100, 200))}}
    assert len(gitlab.requests) == 2


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (NEW | {"description": "Hi\n/close"}, "Line 2 of description"),
        (OLD | {"description": "\r/close"}, "quick action"),
        (OLD | {"agent_plan": "Steps\n/close"}, "Line 2 of agent_plan"),
        (OLD | {"state": "closed", "title": "", "description": ""}, "would clear description"),
        (OLD | {"work_item_iid": 40, "confidential": True, "description": "Secret"}, "may not make this item"),
        (NEW | {"type_name": "Epic"}, "Its types: Issue, Task"),
        (NEW | {"labels": ["ui", "Bug", "bu"]}, r"named \"Bug\", \"bu\"."),
        (OLD | {"title": "T", "remove_labels": ["gone"]}, "gone"),
        (NEW | {"milestone": "9.9"}, "no milestone"),
        (OLD | {"milestone_id": "5", "milestone": "1.7"}, "no milestone"),
        (OLD | {"due_date": "2026-02-30"}, "due_date is not a day"),
        (OLD | {"start_date": "tomorrow"}, "start_date"),
        (OLD | {"status_id": "4"}, "status_id"),
        (OLD | {"parent_id": "gid://gitlab/Project/1"}, "is not an ID"),
        (OLD | {"add_labels": [], "clear_weight": False}, "at least one field"),
        (OLD | {"work_item_iid": 1, "title": "T"}, "was not found"),
        (NEW | {"project_id": "no/such"}, "was not found"),
        (SHOP | {"title": "T"}, "Give title and type_name"),
        (NEW | {"state": "closed"}, "only when updating"),
        (NEW | {"add_labels": ["ui"]}, "only when updating"),
        (OLD | {"labels": ["ui"]}, "only when creating"),
        (OLD | {"todo_id": "6"}, "Give todo_action"),
        ({"url": "/acme/shop/-/issues/42", "title": "T", "type_name": "Issue"}, "only when creating"),
        ({"url": "/acme/shop/-/issues/42", "work_item_iid": 41, "title": "T"}, "differ"),
        ({"url": "/acme/shop/-/issues/new", "title": "T"}, "url must end in"),
        ({"url": "/groups/acme/-/issues/42", "title": "T"}, "an issue belongs to a project"),
        ({"url": "/acme/shop/-/quality/test_cases/42", "title": "T", "type_name": "Issue"}, "url must be"),
    ],
)
def test_a_bad_save_changes_nothing(gitlab, tools, arguments, problem):
    assert problem in tools.error("save_work_item", **located(gitlab, arguments))
    assert gitlab.writes == []


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (OLD | {"assignee_ids": [1, 4]}, "add [4] to assignee_ids"),
        (OLD | {"assignee_ids": []}, "remove [1] from assignee_ids"),
        (NEW | {"labels": ["ui"]}, "add [3] to the label IDs"),
        (OLD | {"remove_label_ids": ["9"]}, "remove [9] from the label IDs"),
        (NEW | {"confidential": True}, "confidential to true: it is false"),
        (NEW | {"due_date": "2026-03-01"}, 'due_date to "2026-03-01": it is null'),
        *(
            (OLD | {name: value}, f"did not set {name} ")
            for name, value in {
                **{"start_date": "2026-03-01", "is_fixed": False, "milestone": "1.7", "parent_id": "97", "weight": 0},
                **{"clear_weight": True, "health_status": "atRisk", "status_id": STATUS, "state": "closed"},
            }.items()
        ),
    ],
)
def test_a_field_that_gitlab_drops_is_named(gitlab, tools, arguments, told):
    gitlab.graph |= saving(may_set_metadata=False)
    warning, _causes = tools.ok("save_work_item", **arguments)["warnings"]
    assert told in warning


def test_a_field_that_the_items_type_lacks_is_named(gitlab, tools):
    gitlab.graph["workItemCreate"] = {"workItem": item(widgets=[])}
    assert "did not set weight" in tools.ok("save_work_item", **NEW, weight=3)["warnings"][0]


def test_anyone_may_say_that_a_confidential_item_is_confidential(tools):
    assert tools.ok("save_work_item", **SHOP, work_item_iid=41, confidential=True)["action"] == "updated"


def test_an_iid_of_zero_is_no_iid(tools):
    assert tools.ok("save_work_item", **NEW, work_item_iid=0, assignee_ids=[])["action"] == "created"


def test_gitlabs_refusal_of_a_save_is_passed_on_and_not_retried(gitlab, tools):
    gitlab.graph["workItemUpdate"] = {"errors": ["Title is too long"]}
    assert "Title is too long" in tools.error("save_work_item", **OLD, title="T")
    assert len(gitlab.writes) == 1


def test_a_save_whose_item_is_withheld_still_succeeds(gitlab, tools):
    gitlab.graph["workItemUpdate"] = {"errors": []}
    assert tools.ok("save_work_item", **OLD, confidential=True) == {"action": "updated"}


def test_the_community_edition_takes_every_free_field(gitlab, tools, monkeypatch):
    community_edition(gitlab, monkeypatch)
    fields = {name: value for given, _ in BOTH_MODES for name, value in given.items()}
    assert tools.ok("save_work_item", **NEW, **fields, labels=["ui"])["action"] == "created"
    assert tools.ok("save_work_item", **OLD, **fields, add_labels=["ui"], state="closed")["action"] == "updated"
    assert tools.ok("link_work_items", **OLD, work_items_ids=[40])["link_type"] == "relates_to"


@pytest.mark.parametrize("fields", [fields for fields, _ in PAID])
def test_the_community_edition_refuses_a_paid_field_and_nothing_else_is_saved(gitlab, tools, monkeypatch, fields):
    community_edition(gitlab, monkeypatch)
    assert "lacks a feature" in tools.error("save_work_item", **OLD, title="T", **fields)
    assert gitlab.writes == []


def test_an_older_instance_refuses_a_status(gitlab, tools):
    gitlab.older = True
    assert "statusWidget" in tools.error("save_work_item", **OLD, status_id=STATUS)
    assert "workItemUpdate" not in dict(gitlab.fields)


@pytest.mark.parametrize(
    ("kind", "sent"),
    [({}, "RELATED"), ({"link_type": "blocks"}, "BLOCKS"), ({"link_type": "blocked_by"}, "BLOCKED_BY")],
)
def test_links_take_iids_and_global_ids(gitlab, tools, kind, sent):
    result = tools.ok("link_work_items", **OLD, work_items_ids=[40, "41", *gid("WorkItem", 5, 940)], **kind)
    [source], targets = gid("WorkItem", 942), gid("WorkItem", 940, 941, 5)
    assert result == {"id": source, "link_type": "relates_to", "linked": targets} | kind
    expected = {"id": source, "workItemsIds": targets, "linkType": sent}
    assert gitlab.arguments("workItemAddLinkedItems")["input"] == expected


@pytest.mark.parametrize(
    ("targets", "problem"),
    [([40, 1], "Work item 1 of"), ([42], "itself"), (["acme/shop#4"], "must be an iid"), ([], "work_items_ids")],
)
def test_a_bad_link_changes_nothing(gitlab, tools, targets, problem):
    assert problem in tools.error("link_work_items", **OLD, work_items_ids=targets)
    assert gitlab.writes == []


@pytest.mark.parametrize(("targets", "partly"), [([40], False), ([40, 41], True)])
def test_a_failure_among_several_links_says_that_some_may_stand(gitlab, tools, targets, partly):
    gitlab.graph["workItemAddLinkedItems"] = {"errors": [f"#40 cannot be added. {TOKEN}"]}
    message = tools.error("link_work_items", **OLD, work_items_ids=targets)
    assert "#40 cannot be added. [token]" in message
    assert ("may have been linked" in message) is partly
