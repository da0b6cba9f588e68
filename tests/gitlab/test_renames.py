"""A project's earlier path works in every tool, as it does in GitLab's own."""

import pytest

from tests.gitlab import work_item_data
from tests.gitlab.merge_request import HEAD, serve
from tests.gitlab.standin import nodes

OLD = {"project_id": "acme/store"}


@pytest.fixture(autouse=True)
def renamed(gitlab):
    gitlab.moved["acme%2Fstore"] = 7
    gitlab.rest["GET /projects/7"] = {"id": 7, "path_with_namespace": "acme/shop"}


def test_a_merge_goes_to_the_present_path(gitlab, tools):
    gitlab.graph["mergeRequestAccept"] = {"mergeRequest": serve(gitlab)}
    assert tools.ok("accept_merge_request", **OLD, merge_request_iid=42, sha=HEAD)["status"] == "merging"
    assert gitlab.arguments("mergeRequestAccept")["input"]["projectPath"] == "acme/shop"


def test_a_work_item_is_created_at_the_present_path(gitlab, tools):
    work_item_data.serve(gitlab, workItemTypes=nodes({"id": "t1", "name": "Issue"}))
    gitlab.graph |= work_item_data.saving()
    tools.ok("save_work_item", url=f"{gitlab.base}/acme/store", title="T", type_name="Issue")
    assert gitlab.arguments("workItemCreate")["input"]["namespacePath"] == "acme/shop"


def test_a_filter_by_the_earlier_path_does_not_give_an_empty_list(gitlab, tools):
    session = {"id": "gid://gitlab/Ai::DuoWorkflows::Workflow/3"}
    gitlab.graph["duoWorkflowWorkflows"] = lambda projectPath, **_: nodes(*[session] * (projectPath == "acme/shop"))
    assert len(tools.ok("list_duo_sessions", **OLD)["sessions"]) == 1


def test_a_rest_write_goes_to_the_projects_id(gitlab, tools):
    gitlab.rest["POST /projects/7/repository/branches"] = {"name": "b"}
    assert tools.ok("add_branch", **OLD, branch="b", ref="main")["name"] == "b"
    assert len(gitlab.writes) == 1


def test_what_is_missing_at_the_present_path_too_is_not_found(gitlab, tools):
    serve(gitlab)
    assert "acme/shop!43 was not found" in tools.error("get_merge_request", **OLD, merge_request_iid=43)
