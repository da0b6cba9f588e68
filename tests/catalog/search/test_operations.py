"""The ranking of REST operations, which have a method, a path and one line."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bundlegate.catalog.search.actions import Action, wanted_by
from bundlegate.catalog.search.index import Index
from bundlegate.catalog.search.words import Document, documents_of
from tests.catalog.search.asking import VIEW, names
from tests.gateway.admin.operating import Operator
from tests.sources.openapi.documents import document, judged, operation

OPERATIONS = {
    "POST /v1/claims/{id}/notes": ("a", "Create a claim note"),
    "PATCH /v1/claims/{id}/notes/{note}": ("b", "Edit a claim note"),
    "DELETE /v1/claims/{id}": ("c", "Delete a claim"),
    "PATCH /v1/claims/{id}": ("d", "Edit a claim"),
    "POST /v1/claims": ("e", "Create a claim"),
    "GET /v1/claims/{id}": ("f", "Get a claim"),
    "POST /v1/claims/filter": ("g", "Read claims"),
    "GET /v0/brokers": ("h", "List brokers"),
    "GET /v1/brokers": ("i", "List brokers"),
    "GET /v1/premiums": ("j", "Returns them all"),
}


def claims():
    paths = {}
    for route, (name, summary) in OPERATIONS.items():
        method, path = route.split()
        fields = {"summary": summary, "deprecated": path.startswith("/v0")}
        paths.setdefault(path, {})[method.lower()] = operation(name=f"op_{name}", **fields)
    return document(paths)


DOCUMENTS = documents_of(judged(claims()))
INDEX = Index([DOCUMENTS])


def routed(name, description, route):
    return Document(json.dumps({"name": name, "description": description, "inputSchema": {}}).encode(), (), route)


@pytest.mark.parametrize(
    ("query", "action"),
    [
        ("Find late claims", Action.LIST),
        ("which claims were deleted", Action.READ),
        ("how many claims", Action.READ),
        ("how do I remove a claim", Action.DELETE),
        ("I want to set up a claim", Action.CREATE),
        ("set the amount", Action.UPDATE),
        ("approve the claim", Action.OTHER_WRITE),
        ("late claims", Action.UNKNOWN),
        ("청구 삭제", Action.UNKNOWN),
        ("", Action.UNKNOWN),
    ],
)
def test_first_telling_word_says_what_is_wanted(query, action):
    assert wanted_by(query) is action


@pytest.mark.parametrize(
    ("query", "route"),
    [
        ("close a claim", "PATCH /v1/claims/{id}"),
        ("get rid of a claim", "DELETE /v1/claims/{id}"),
        ("open a claim", "POST /v1/claims"),
        ("add a note to a claim", "POST /v1/claims/{id}/notes"),
        ("find unpaid claims", "POST /v1/claims/filter"),
        ("brokers", "GET /v1/brokers"),
        ("premium", "GET /v1/premiums"),
        ("op_h", "GET /v0/brokers"),
    ],
)
def test_plain_request_finds_its_operation(query, route):
    assert DOCUMENTS[INDEX.best(query, 1)[0]].route == route


def test_operation_that_is_named_comes_first_whatever_its_method():
    index = Index([[routed("a", "Delete claim", "DELETE /claim"), routed("delete_claim", "", "GET /a/b/c/d")]])
    assert index.best("delete claim", 2) == [1, 0]


def test_synonym_finds_any_tool_but_counts_less_than_the_word():
    index = Index([[routed("a", "Shows an image.", ""), routed("b", "Shows a picture.", "")]])
    assert index.best("picture", 5) == [1, 0]
    assert index.with_every_word("picture", np.zeros(2, bool)) == [1]


@pytest.mark.parametrize("seen", [DOCUMENTS, [each._replace(route="") for each in DOCUMENTS]])
def test_operations_out_of_sight_do_not_change_the_order(seen):
    hidden = [routed(f"h{number}", "Edit a note", "PATCH /notes/{id}") for number in range(300)]
    mixed, alone = Index([hidden, seen]), Index([seen])
    for query in ("change a claim note", "find claims", "remove notes", "brokers"):
        assert [each - 300 for each in mixed.best(query, 20, np.arange(mixed.size) >= 300)] == alone.best(query, 20)


def test_change_of_a_route_alone_is_indexed():
    first = Index([[routed("a", "", "GET /apples")]])
    assert Index([[routed("a", "", "GET /pears")]], first).best("pear", 1) == [0]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["GET", "POST", "PUT", "COPY"]), st.text(), st.text(), st.text())
def test_any_route_can_be_indexed_and_asked(method, path, description, query):
    assert Index([[routed("one", description, f"{method} /{path}")]]).best(f"one {query}", 5) == [0]


def test_command_and_console_rank_as_a_view_does(lab, tmp_path):
    (path := tmp_path / "claims.json").write_text(json.dumps(claims()), encoding="utf-8")
    bundle = {"id": "rest", "openapiFile": str(path), "baseEndpoint": lab.service().url, "include": ["*"]}
    (config := tmp_path / "config.json").write_text(json.dumps({"bundles": [bundle]}), encoding="utf-8")
    operator = Operator(lab, bundle, views=[VIEW])
    ranked = names(operator.gateway, "a claim", limit=20)
    without_routes = Index([[each._replace(route="") for each in DOCUMENTS]])
    assert INDEX.best("a claim", 20) != without_routes.best("a claim", 20)
    for source in ([path, "--include", "*"], ["--config", config]):
        command = [sys.executable, "-m", "bundlegate", "tools", *source, "--format", "json", "--limit", "20"]
        printed = subprocess.run([*command, "--search", "a claim"], capture_output=True, check=True).stdout
        assert [entry["name"] for entry in json.loads(printed)["tools"]] == ranked
    page = operator.request("/", params={"q": "a claim"}).text
    assert sorted(ranked, key=lambda name: page.index(f'<code class="name">{name}</code>')) == ranked
