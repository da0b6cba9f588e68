import graphql
import pytest

from tests.gitlab.standin import nodes
from tests.support.service import Answer

ID = "gid://gitlab/Ai::DuoWorkflows::Workflow/42"
SESSION = {"id": ID, "statusName": "running", "goal": "Fix", "workflowDefinition": "d", "createdAt": "t", "webUrl": "w"}
MESSAGES = [
    {"messageType": "agent", "content": "Earlier"},
    {"messageType": "agent", "content": "Done"},
    {"messageType": "agent", "content": " "},
    {"messageType": "tool", "content": "Read a file"},
    {"messageType": "user", "role": "user", "content": "Thanks"},
]


def serve(gitlab, status, messages=MESSAGES):
    checkpoint = messages and {"duoMessages": messages}
    gitlab.graph = {"duoWorkflowWorkflows": nodes(SESSION | {"statusName": status, "latestCheckpoint": checkpoint})}


@pytest.mark.parametrize(("older", "link"), [(False, {"web_url": "w"}), (True, {})])
def test_sessions_are_listed_without_chats_and_with_a_url_where_gitlab_has_one(gitlab, tools, older, link):
    gitlab.older = older
    gitlab.graph = {"duoWorkflowWorkflows": nodes(SESSION, cursor="c2")}
    row = {"workflow_id": 42, "status": "running", "goal": "Fix", "workflow_definition": "d", "created_at": "t"}
    page_info = {"hasNextPage": True, "endCursor": "c2"}
    assert tools.ok("list_duo_sessions") == {"sessions": [row | link], "pageInfo": page_info}
    assert gitlab.arguments("duoWorkflowWorkflows") == {"excludeTypes": ["chat"], "first": 20}


@pytest.mark.parametrize("by_url", [False, True])
def test_sessions_are_filtered_by_project_and_status(gitlab, tools, by_url):
    gitlab.rest["GET /projects/7"] = {"path_with_namespace": "acme/shop"}
    gitlab.graph = {"duoWorkflowWorkflows": nodes(SESSION | {"goal": "g" * 161}, SESSION | {"goal": None})}
    project = {"url": f"{gitlab.base}/acme/shop"} if by_url else {"project_id": "7"}
    result = tools.ok("list_duo_sessions", status_group="awaiting_input", first=2, after="c1", **project)
    assert [session["goal"] for session in result["sessions"]] == ["g" * 159 + "…", None]
    filters = {"projectPath": "acme/shop", "statusGroup": "AWAITING_INPUT", "excludeTypes": ["chat"]}
    assert gitlab.arguments("duoWorkflowWorkflows") == filters | {"first": 2, "after": "c1"}


def test_an_unknown_project_is_told_from_one_without_sessions(gitlab, tools):
    gitlab.graph = {"duoWorkflowWorkflows": nodes()}
    assert "Not found" in tools.error("list_duo_sessions", project_id="acme/shop")
    gitlab.rest["GET /projects/acme%2Fshop"] = {"path_with_namespace": "acme/shop"}
    assert tools.ok("list_duo_sessions", project_id="acme/shop")["sessions"] == []


def test_sessions_are_filtered_by_one_project_at_most(gitlab, tools):
    assert "at most one" in tools.error("list_duo_sessions", project_id="7", url=f"{gitlab.base}/acme/shop")


def test_an_instance_without_duo_says_that_it_lacks_the_feature(gitlab, tools):
    gitlab.graph = Answer({"errors": [{"message": "Field 'duoWorkflowWorkflows' doesn't exist on type 'Query'"}]})
    assert "lacks a feature" in tools.error("list_duo_sessions")


@pytest.mark.parametrize(
    ("status", "extra"),
    [
        ("created", {"poll_after_seconds": 120}),
        ("running", {"poll_after_seconds": 30}),
        ("finished", {"answer": "Done"}),
        ("failed", {}),
        ("stopped", {}),
    ],
)
def test_a_session_has_a_wait_while_it_runs_and_an_answer_once_finished(gitlab, tools, status, extra):
    serve(gitlab, status)
    assert tools.ok("get_duo_session", workflow_id=42) == {"workflow_id": 42, "status": status, "web_url": "w"} | extra
    assert gitlab.arguments("duoWorkflowWorkflows") == {"workflowId": ID}


@pytest.mark.parametrize(
    ("status", "step", "answer"),
    [
        ("plan_approval_required", "the plan", None),
        ("tool_call_approval_required", "a tool call", None),
        ("paused", "resume", None),
        ("input_required", "reply", "Done"),
    ],
)
def test_a_session_that_waits_for_a_person_says_how_to_continue(gitlab, tools, status, step, answer):
    serve(gitlab, status)
    result = tools.ok("get_duo_session", workflow_id=42)
    assert step in result["next_step"]
    assert result.get("answer") == answer


@pytest.mark.parametrize(
    ("messages", "answer"), [([*MESSAGES, {"role": "assistant", "content": "Hi"}], "Hi"), (None, None)]
)
def test_the_alias_gives_the_answer_on_an_older_instance(gitlab, tools, messages, answer):
    gitlab.older = True
    serve(gitlab, "finished", messages)
    result = tools.ok("get_duo_workflow_status", workflow_id=42)
    assert result == {"workflow_id": 42, "status": "finished", "answer": answer}


def unknown(**_):
    raise graphql.GraphQLError("Workflow not found")


@pytest.mark.parametrize("found", [unknown, nodes(), nodes(None)])
def test_an_unknown_session_is_not_found(gitlab, tools, found):
    gitlab.graph = {"duoWorkflowWorkflows": found}
    assert "not found" in tools.error("get_duo_session", workflow_id=42)
