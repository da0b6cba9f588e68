"""Opt-in: read-only calls to a real GitLab. docs/gitlab.md says how to run it."""

import os

import pytest

from tests.gitlab.running import Tools

PROJECT = os.environ.get("GITLAB_LIVE_PROJECT")
pytestmark = pytest.mark.skipif(not PROJECT, reason="set GITLAB_LIVE_PROJECT, GITLAB_URL and GITLAB_TOKEN to run it")


@pytest.fixture(scope="module")
def live(module_lab):
    tools = Tools(os.environ["GITLAB_URL"], "--read-only", token=os.environ["GITLAB_TOKEN"])
    module_lab.callback(tools.close)
    return tools


def test_instance_user_and_project_are_found(live):
    assert live.ok("get_mcp_server_version")["version"]
    assert live.ok("get_user", me=True)["username"]
    project = live.ok("get_project", project_id=PROJECT)
    assert live.ok("get_project", url=project["web_url"]) == project


@pytest.mark.parametrize(
    ("tool", "parameter", "key"),
    [
        ("list_branches", "id", "branches"),
        ("list_commits", "project_id", "commits"),
        ("list_tags", "project_id", "tags"),
        ("list_releases", "project_id", "releases"),
        ("list_pipelines", "id", "pipelines"),
        ("list_project_members", "project_id", "members"),
        ("list_merge_requests", "project_id", "merge_requests"),
        ("list_work_items", "project_id", "work_items"),
        ("get_work_item_types", "project_id", "work_item_types"),
    ],
)
def test_project_is_listed(live, tool, parameter, key):
    assert isinstance(live.ok(tool, **{parameter: PROJECT})[key], list)


@pytest.mark.parametrize("kind", ["merge_request", "work_item"])
def test_first_item_is_read_with_its_notes(live, kind):
    items = live.ok(f"list_{kind}s", project_id=PROJECT, first=1)[f"{kind}s"]
    if not items:
        pytest.skip(f"the project has no {kind}")
    assert live.ok(f"get_{kind}", url=items[0]["web_url"], include=["notes"])["title"] == items[0]["title"]
