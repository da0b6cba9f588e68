"""Opt-in: read-only calls to a real GitLab. docs/guides/gitlab.md says how to run it."""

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


@pytest.mark.parametrize("kind", ["projects", "groups"])
def test_own_namespaces_are_listed(live, kind):
    assert isinstance(live.ok(f"list_{kind}", first=100)[kind], list)


def first_of(live, kind, **arguments):
    items = live.ok(f"list_{kind}", **arguments)[kind]
    if not items:
        pytest.skip(f"the project has no {kind}")
    return items[0]


@pytest.mark.parametrize(
    ("kind", "facet", "key"),
    [
        ("merge_request", "diffs", "diff_stats"),
        ("merge_request", "commits", "commits"),
        ("merge_request", "notes", "notes"),
        ("merge_request", "pipelines", "pipelines"),
        ("merge_request", "discussions", "discussions"),
        ("work_item", "notes", "pageInfo"),
        ("work_item", "related_merge_requests", "related_merge_requests"),
        ("commit", "diff", "diff"),
        ("commit", "notes", "notes"),
    ],
)
def test_first_item_is_read_by_its_url_with_a_facet(live, kind, facet, key):
    # The largest page is the one that GitLab's complexity limit would refuse.
    item = first_of(live, f"{kind}s", project_id=PROJECT, first=100)
    found = live.ok(f"get_{kind}", url=item["web_url"], include=[facet])
    assert found["title"] == item["title"]
    assert key in found


@pytest.mark.parametrize("facet", ["jobs", "bridge_jobs", "downstream_pipelines"])
def test_first_pipeline_is_read_with_a_facet(live, facet):
    pipeline = first_of(live, "pipelines", id=PROJECT)
    found = live.ok("get_pipeline", id=PROJECT, pipeline_id=pipeline["id"], include=[facet], first=100)
    assert isinstance(found[facet], list)


def test_text_file_of_the_root_directory_is_read(live):
    entries = live.ok("list_repository_tree", project_id=PROJECT)["entries"]
    paths = [entry["path"] for entry in entries if entry["type"] == "blob" and entry["path"].endswith(".md")]
    if not paths:
        pytest.skip("the project has no Markdown file in its root directory")
    file = live.ok("get_repository_file", project_id=PROJECT, file_path=paths[0], ref="HEAD", limit=1)
    assert file["metadata"]["returned_lines"] == min(file["metadata"]["total_lines"], 1)
