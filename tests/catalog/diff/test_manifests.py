import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from bundlegate.catalog.diff.manifests import manifest_changes
from bundlegate.schemas.inclusion import RULES
from tests.catalog.admission.judging import admitted
from tests.support.manifests import manifest, tool
from tests.support.needs import ROOT

TEXT = {"type": "string"}
READ_ONLY = {"readOnlyHint": True}
CLOSED = {"additionalProperties": False}
MARKS = {"breaking": "!", "unproven": "?", "compatible": ""}
V2 = {"version": "2.0.0"}


def shaped(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def mirrored(header):
    return tool(inputSchema=shaped(a={**TEXT, "x-mcp-header": header} if header else TEXT))


def hinted(**hints):
    return [tool(annotations={f"{name}Hint": value for name, value in hints.items()})]


def defaulting(*value, **schema):
    return [tool(inputSchema=shaped(a={"default": value[0]} if value else {}) | schema)]


def changes(old, new):
    documents = (side if isinstance(side, dict) else manifest(*side) for side in (old, new))
    return list(manifest_changes(*(admitted(one, id=one["bundleId"]).text for one in documents)))


def offering(**lists):
    return manifest() | lists


def prompt(**required):
    return offering(prompts=[{"name": "p", "arguments": [{"name": k, "required": v} for k, v in required.items()]}])


def routed(operation):
    return [tool(meta={"bundlegate/operation": operation})]


CASES = [
    (routed("GET /a"), routed("GET /b"), "!operation-moved"),
    (prompt(), offering(), "!prompt-removed"),
    (offering(prompts="a team's own field"), prompt(), "prompt-added"),
    (prompt(a=False), prompt(a=True), "!prompt-argument-changed prompt-changed"),
    (prompt(a=False), prompt(), "!prompt-argument-changed prompt-changed"),
    (prompt(a=True), prompt(a=False, b=False), "prompt-changed prompt-changed"),
    (offering(resources=[{"uri": "a:b"}]), offering(resources=[{"uri": "a:c"}]), "!resource-removed resource-added"),
    (offering(resources=[{"uri": "a:b"}]), offering(resources=[{"uri": "a:b", "size": 1}]), "resource-changed"),
    (offering(resourceTemplates=[{"uriTemplate": "a:{b}"}]), offering(), "!resource-removed"),
    ([tool()], [], "!tool-removed"),
    ([tool()], [tool(meta={"enabled": False})], "!tool-disabled"),
    ([tool()], [tool("new")], "!tool-removed tool-added"),
    ([tool(meta={"enabled": False})], [tool()], "tool-enabled"),
    ([tool(meta={"enabled": False})], [], ""),
    ([], [tool(meta={"enabled": False})], ""),
    ([tool()], [tool() | {"name": "new", "_meta": {**V2, "aliases": ["echo"]}}], "tool-renamed version-changed"),
    ([tool()], [tool(meta={"aliases": ["b"]})], "alias-added"),
    ([tool(meta={"aliases": ["b"]})], [tool()], "!alias-removed !version-not-moved"),
    ([tool(meta={"aliases": ["b"]})], [tool(), tool("b")], "?alias-moved tool-added"),
    ([tool()], [tool(meta={"listed": False})], "tool-unlisted"),
    ([tool(meta={"listed": False})], [tool()], "tool-listed"),
    ([tool(annotations=READ_ONLY)], [tool()], "!no-longer-read-only !version-not-moved"),
    ([tool(annotations=READ_ONLY)], [tool(meta=V2)], "!no-longer-read-only version-changed"),
    ([tool()], [tool(annotations=READ_ONLY)], "?now-trusted"),
    (hinted(destructive=False), hinted(destructive=True), "!now-destructive !version-not-moved"),
    (hinted(destructive=False), hinted(), "!now-destructive !version-not-moved"),
    (hinted(readOnly=True), hinted(readOnly=True, destructive=True), "!now-destructive !version-not-moved"),
    (hinted(), hinted(destructive=True), "annotation-changed"),
    (hinted(destructive=True), hinted(destructive=False), "?now-trusted"),
    (hinted(), hinted(idempotent=True), "?now-trusted"),
    (hinted(), hinted(openWorld=False), "?now-trusted"),
    (hinted(readOnly=True, destructive=False), hinted(readOnly=True), "annotation-changed"),
    (hinted(idempotent=True), hinted(), "!no-longer-idempotent !version-not-moved"),
    (hinted(idempotent=True), hinted(readOnly=True), "?now-trusted annotation-changed"),
    (hinted(), hinted(idempotent=False), "annotation-changed"),
    (hinted(openWorld=False), hinted(), "!now-open-world !version-not-moved"),
    (hinted(), hinted(openWorld=True), "annotation-changed"),
    (defaulting(True), defaulting(False), "!default-changed !version-not-moved"),
    (defaulting(True), defaulting(1), "!default-changed !version-not-moved"),
    (defaulting(None), defaulting("all"), "!default-changed !version-not-moved"),
    (defaulting(True), defaulting(), "!default-removed !version-not-moved"),
    (defaulting(None), defaulting(), "input-compatible"),
    (defaulting(), defaulting(True), "input-compatible"),
    (defaulting({"a": 1, "b": [2]}), defaulting({"b": [2.0], "a": 1}), ""),
    (defaulting(1, required=["a"]), defaulting(2, required=["a"]), "input-compatible"),
    (
        [tool()],
        [tool(description="B", title="B", icons=[{"src": "b"}])],
        "title-changed description-changed icons-changed",
    ),
    ([tool()], [tool(meta={"timeoutMillis": 5})], "timeout-changed"),
    ([tool()], [tool(endpoint="/elsewhere")], "?endpoint-changed"),
    (manifest(), manifest(endpoint="/elsewhere"), "?endpoint-changed"),
    (manifest(), manifest(bundle_id="other"), "!bundle-id-changed"),
    ([tool(inputSchema=shaped())], [tool(inputSchema=shaped(a=TEXT))], "input-compatible"),
    ([tool(inputSchema=shaped(a=TEXT))], [tool(inputSchema=shaped(a={**TEXT, "title": "A"}))], "schema-reworded"),
    ([tool()], [tool(outputSchema=shaped())], "output-schema-added"),
    ([tool(outputSchema=shaped())], [tool()], "!output-schema-removed !version-not-moved"),
    ([tool(outputSchema=shaped())], [tool(outputSchema=shaped("a", a=TEXT))], "output-compatible"),
    (
        [tool(outputSchema=shaped("a", a=TEXT))],
        [tool(outputSchema=shaped(a=TEXT))],
        "!output-widened !version-not-moved",
    ),
    ([tool(outputSchema=shaped(a=TEXT))], [tool(outputSchema=shaped())], "!output-widened !version-not-moved"),
    ([tool(outputSchema=shaped(a=TEXT) | CLOSED)], [tool(outputSchema=shaped() | CLOSED)], "output-compatible"),
    ([tool()], [tool(outputSchema={})], "output-schema-added"),
    ([tool(outputSchema={})], [tool(meta=V2)], "!output-schema-removed version-changed"),
    ([tool(outputSchema={})], [tool(outputSchema=TEXT)], "output-compatible"),
    ([tool(outputSchema=TEXT)], [tool(outputSchema={})], "!output-widened !version-not-moved"),
    (
        [tool(outputSchema={})],
        [tool(outputSchema=shaped())],
        "!output-root-changed output-compatible !version-not-moved",
    ),
    ([mirrored(None)], [mirrored("A")], "input-compatible !header-param-changed !version-not-moved"),
    ([mirrored("A")], [mirrored("B")], "input-compatible !header-param-changed !version-not-moved"),
    ([mirrored("A")], [mirrored("a")], "input-compatible"),
    ([mirrored("A")], [mirrored(None)], "input-compatible header-param-removed"),
    ([tool(inputSchema=shaped())], [mirrored("A")], "input-compatible"),
    ([tool(), tool("b")], [tool("b"), tool(title=None, unknown=1, meta={"enabled": None, "listed": True})], ""),
]


@pytest.mark.parametrize(("old", "new", "expected"), CASES, ids=[case[2] or "nothing" for case in CASES])
def test_change_is_judged_as_a_caller_feels_it(old, new, expected):
    assert [MARKS[change.verdict] + change.rule for change in changes(old, new)] == expected.split()


def test_documented_rules_are_the_tested_ones():
    listed = YAML(typ="safe").load(ROOT / "contract/reference/changes.yaml")
    documented = {mark + rule for verdict, mark in MARKS.items() for rule in listed[verdict]}
    # tests/contract/test_output.py has the rule that needs a changed contract, and test_refused.py the unreadable one.
    tested_with_pins = {"capability-added", "!capability-removed", "instructions-changed", "?list-unread"}
    tested_with_documents = {"!tool-renamed", "!request-changed", "?reply-type-changed"}
    tested_with_documents |= {"!guard-misfit", "!guard-unmatched"}  # with a configuration, in tests/cli/check
    assert documented - {"public-field-changed", "?schema-unreadable", *tested_with_pins, *tested_with_documents} == {
        rule for *_, expected in CASES for rule in expected.split()
    }
    assert set(RULES) == set(listed["ofSchemas"])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (shaped(a=TEXT), shaped("a", a=TEXT)),
        (shaped(a={"const": 1}), shaped(a={"const": True})),
        (shaped(a={"const": {"title": "x"}}), shaped(a={"const": {"title": "y"}})),
        (shaped(description=True), shaped(description=False)),
    ],
)
def test_renamed_tool_that_narrows_has_a_witness(before, after):
    renamed = tool("new", inputSchema=after, meta={"aliases": ["echo"], **V2})
    found = changes([tool(inputSchema=before)], [tool("first"), renamed])
    [change] = [change for change in found if change.verdict != "compatible"]
    assert (change.verdict, change.tool) == ("breaking", "new")
    assert change.pointer.startswith("/tools/1/inputSchema")
    assert jsonschema.Draft202012Validator(before).is_valid(change.witness)
    assert not jsonschema.Draft202012Validator(after).is_valid(change.witness)


def test_default_is_followed_through_references_items_and_alternatives():
    def found(old, new):
        judged = changes([tool(inputSchema=old)], [tool(inputSchema=new, meta=V2)])
        return [
            (each.pointer.removeprefix("/tools/0/inputSchema"), each.message)
            for each in judged
            if each.verdict != "compatible"
        ]

    def job(dry_run, **more):
        return shaped(dryRun={"default": dry_run}, **more)

    def referring(dry_run):
        reference = {"$ref": "#/$defs/Job"}
        return shaped(jobs={"items": reference}) | {"$defs": {"Job": job(dry_run, next=reference)}}

    assert found(shaped(jobs={"items": job(True)}), referring(True)) == []
    [(pointer, message)] = found(referring(True), referring(False))
    assert pointer == "/$defs/Job/properties/dryRun/default"
    assert "The default of jobs.*.dryRun was true and is false" in message

    def either(*defaults):
        return shaped(a={"anyOf": [job(each, kind={"const": index}) for index, each in enumerate(defaults)]})

    assert found(either(True), either(True, False)) == []
    assert [pointer for pointer, _ in found(either(True, True), either(True, False))] == [
        "/properties/a/anyOf/1/properties/dryRun/default"
    ]


def test_moved_alias_is_compared_with_the_tool_that_it_now_reaches():
    old = [tool(meta={"aliases": ["x"]}), tool("b", inputSchema=shaped("a"))]
    new = [tool(meta=V2), tool("b", inputSchema=shaped("a"), meta={"aliases": ["x"]})]
    assert [change.tool for change in changes(old, new) if change.verdict == "breaking"] == ["b"]


def test_layout_and_a_byte_order_mark_are_no_change():
    document = manifest(tool(inputSchema=shaped(a=TEXT, b=TEXT)))
    relaid = json.dumps(document, indent=2, sort_keys=True).encode("utf-8-sig")
    assert list(manifest_changes(json.dumps(document).encode(), relaid)) == []


def test_order_of_keys_in_a_list_and_the_spelling_of_a_number_are_no_change():
    def taking(alternative):
        return [tool(inputSchema=shaped(a={"anyOf": [alternative, TEXT]}))]

    assert not changes(taking({"type": "integer", "maximum": 365}), taking({"maximum": 365.0, "type": "integer"}))
    assert changes(taking({"enum": [1]}), taking({"enum": [True]}))
