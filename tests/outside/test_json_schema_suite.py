"""The JSON Schema Test Suite, through a manifest and tools/call on a real gateway."""

import json
from typing import NamedTuple
from urllib.parse import urljoin

import msgspec
import pytest

from tests.support.gateway import rpc, text_of
from tests.support.manifests import manifest, tool
from tests.support.needs import outside_data
from tests.support.service import Answer
from tests.support.waiting import eventually

DIALECT = "https://json-schema.org/draft/2020-12/schema"
SUITE_ORIGIN = "http://localhost:1234"
encode = msgspec.json.encode


class Group(NamedTuple):
    name: str
    description: str
    schema: dict | bool
    cases: list
    needs: set
    """The documents that the schema names and does not hold."""


def documents_needed(schema):
    """Worked out from the schema's text alone, with none of the gateway's code."""
    held, named = set(), set()

    def visit(node, base):
        if isinstance(node, dict):
            strings = {key: value.partition("#")[0] for key, value in node.items() if isinstance(value, str)}
            base = urljoin(base, strings.get("$id", ""))
            held.add(base)
            named.update(urljoin(base, strings[key]) for key in ("$ref", "$dynamicRef") if key in strings)
            named.update({strings.get("$schema", DIALECT)} - {DIALECT})
            node = list(node.values())
        for child in node if isinstance(node, list) else ():
            visit(child, base)

    visit(schema, "")
    return named - held


@pytest.fixture(scope="module")
def remote(module_lab):
    """Stands where the suite keeps its remote documents, to see whether any is asked for."""
    return module_lab.service()


@pytest.fixture(scope="module")
def groups(remote):
    found = []
    for path in sorted(outside_data("data/json-schema-suite").glob("*.json")):
        text = path.read_text(encoding="utf-8").replace(SUITE_ORIGIN, remote.url)
        for index, group in enumerate(json.loads(text, parse_float=msgspec.Raw, parse_int=msgspec.Raw)):
            schema = group["schema"]
            name = f"{path.stem}.{index}"
            found.append(Group(name, group["description"], schema, group["tests"], documents_needed(schema)))
    return found


def wrapping_tool(group, remote):
    """An `$id` makes the schema a resource of its own, so that `#` still means it and not the wrapper."""
    inner = {"$id": f"{remote.url}/case.json", **group.schema} if isinstance(group.schema, dict) else group.schema
    schema = {"type": "object", "required": ["value"], "properties": {"value": inner}}
    return tool(group.name, inputSchema=schema)


def counts(groups):
    return len(groups), sum(len(group.cases) for group in groups)


def wrong_verdicts(lab, tools, calls):
    """A valid value reaches the Tool Service once, with its digits. An invalid one never does."""
    service = lab.service(Answer(encode(manifest(*tools))))
    gateway = lab.gateway(service.bundle(), ready=False)
    eventually(lambda: gateway.ready() or gateway.events("manifest_refused"))
    assert gateway.ready(), gateway.output
    wrong = []
    for group, case, arguments in calls:
        service.seen.clear()
        body, _ = rpc("tools/call", {"name": group.name, "arguments": arguments})
        reply = gateway.http.post(gateway.url, content=encode(body), headers={"Content-Type": "application/json"})
        result, sent = reply.json().get("result"), [seen.body for seen in service.calls]
        if case["valid"]:
            right = result and not result["isError"] and sent == [encode(arguments)]
        else:
            right = result and result["isError"] and not sent and "not called:\n- " in text_of(result)
        if not right:
            wrong.append((group.name, group.description, case["description"], reply.text))
    return wrong


def test_every_self_contained_case_gets_the_right_verdict(lab, groups, remote):
    chosen = [group for group in groups if not group.needs]
    assert counts(chosen) == (379, 1320)
    calls = [(group, case, {"value": case["data"]}) for group in chosen for case in group.cases]
    assert wrong_verdicts(lab, [wrapping_tool(group, remote) for group in chosen], calls) == []
    assert remote.seen == []


def test_schema_for_an_object_gets_the_right_verdict_without_a_wrapper(lab, groups):
    chosen = [g for g in groups if not g.needs and isinstance(g.schema, dict) and g.schema.get("type") == "object"]
    calls = [(g, case, case["data"]) for g in chosen for case in g.cases if isinstance(case["data"], dict)]
    assert len(calls) == 44
    assert wrong_verdicts(lab, [tool(group.name, inputSchema=group.schema) for group in chosen], calls) == []


def test_every_schema_that_needs_another_document_is_refused_and_none_is_fetched(lab, groups, remote):
    """The official metaschema is such a document too: a client that reads the tool would have to fetch it."""
    chosen = [group for group in groups if group.needs]
    assert counts(chosen) == (24, 53)
    assert counts([group for group in chosen if group.needs == {DIALECT}]) == (2, 4)
    service, bundles = lab.service(), []
    for number, group in enumerate(chosen):
        service.routes[f"/{number}"] = Answer(encode(manifest(wrapping_tool(group, remote), bundle_id=f"b{number}")))
        bundles.append(service.bundle(f"b{number}", manifestUrl=f"{service.url}/{number}"))
    gateway = lab.gateway(*bundles, ready=False)
    eventually(lambda: len({event["bundle"] for event in gateway.events("manifest_refused")}) == len(chosen))
    found = {(f["tool"], f["rule"]) for event in gateway.events("manifest_refused") for f in event["findings"]}
    assert found == {
        (
            group.name,
            "unsupported-dialect" if group.schema.get("$schema") in group.needs - {DIALECT} else "unresolved-ref",
        )
        for group in chosen
    }
    assert not gateway.ready()
    assert remote.seen == []
