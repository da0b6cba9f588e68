"""What needs GitLab's own specs. The other tests run without them, and are checked by them where they are at hand."""

import graphql
import httpx
import pytest

from bundlegate_gitlab.subjects.work_item_filters import FILTERS
from tests.gitlab.graph import Execution
from tests.gitlab.graph_spec import CURRENT, faults_of_execution, schema
from tests.gitlab.openapi import faults_of_request
from tests.gitlab.standin import HAS_SPECS, TOKEN, Rest
from tests.support.needs import missing

PROJECT = 'query { project(fullPath: "a") { %s } }'


@pytest.fixture
def faults_after(gitlab):
    def send(path, body):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        httpx.post(gitlab.base + path, json=body, headers=headers, trust_env=False, verify=False)
        faults, gitlab.faults = gitlab.faults, []
        return " ".join(faults)

    return send


def test_requests_to_the_stand_in_are_checked_against_gitlabs_specs(faults_after):
    if not HAS_SPECS:
        missing("no request was checked against GitLab's specs, which are not in BUNDLEGATE_TEST_DATA")
    assert "no route" in faults_after("/api/v4/projects/7/pipelines", {"ref": "main"})
    assert "Cannot query field" in faults_after("/api/graphql", {"query": PROJECT % "novel", "variables": {}})


@pytest.mark.parametrize(
    ("request_", "fault"),
    [
        (Rest("POST", "/projects/7/pipeline", {}, {}), "needs ref"),
        (Rest("GET", "/projects/7/pipelines", {"branch": "main"}, None), "takes no branch"),
        (Rest("GET", "/projects/7/pipelines", {"sort": "up"}, None), "takes no sort=up"),
    ],
)
def test_wrong_rest_request_is_a_fault(request_, fault):
    assert fault in " ".join(faults_of_request(request_))


@pytest.mark.parametrize(
    ("query", "older", "fault"),
    [
        ("query($path: ID!) { project(fullPath: $path) { id } }", False, "'$path'"),
        (PROJECT % "name", False, "Cannot return null"),
        (PROJECT % "id", False, "GitLab would answer"),
        (PROJECT % 'mergeRequest(iid: "1") { conflictFiles { content } }', True, "Cannot query field"),
        (PROJECT % "conflictStatus: id", True, "GitLab 18.7 takes"),
    ],
)
def test_graphql_exchange_that_gitlab_would_not_have_is_a_fault(query, older, fault):
    execution = Execution({"query": query, "variables": {}}, {"project": {"id": 7}}, older=older)
    assert fault in " ".join(faults_of_execution(execution))


def test_every_filter_of_a_saved_view_has_the_type_that_gitlab_declares():
    declared = schema(CURRENT).type_map["Namespace"].fields["workItems"].args
    assert {name: str(declared[name].type) for name in FILTERS} == FILTERS


def test_arguments_that_the_tools_leave_out_have_the_defaults_that_they_count_on():
    def default(owner, field, argument):
        declared = schema(CURRENT).type_map[owner].fields[field].args[argument]
        return graphql.value_from_ast_untyped(declared.ast_node.default_value)

    assert default("Query", "duoWorkflowWorkflows", "sort") == "created_desc"
    assert default("Namespace", "workItems", "includeAncestors") is False
