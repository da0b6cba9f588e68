import json
import subprocess
import sys

import pytest

from tests.catalog.admission.judging import admitted, arguments_of, faults, findings, nested, with_schema
from tests.support.needs import ROOT

AT = "/tools/0/inputSchema"
TEXT = {"type": "string"}


def chain(length, link, last=TEXT):
    """A property whose schema is the first of `length` definitions, each of which refers to the next."""
    definitions = {f"d{index}": link({"$ref": f"#/$defs/d{index + 1}"}) for index in range(length)}
    return {"properties": {"a": {"$ref": "#/$defs/d0"}}, "$defs": {**definitions, f"d{length}": last}}


def rules(schema, **settings):
    return {finding.rule for finding in findings(with_schema(schema), **settings)}


@pytest.mark.parametrize(
    ("reference", "rest"),
    [
        ("#/$defs/a~1b%20c", {"$defs": {"a/b c": TEXT}}),
        ("#/components/schemas/T", {"components": {"schemas": {"T": TEXT}}}),
        ("#text", {"$defs": {"t": {"$anchor": "text", **TEXT}}}),
        ("urn:example:text", {"$defs": {"t": {"$id": "urn:example:text", **TEXT}}}),
        (
            "#/definitions/t",
            {
                "$schema": "http://json-schema.org/draft-07/schema#",
                "definitions": {"t": TEXT},
                "dependencies": {"b": {"required": ["c"]}, "c": ["d"]},
            },
        ),
    ],
)
def test_reference_inside_the_schema_is_enforced(reference, rest):
    arguments = arguments_of({"properties": {"a": {"$ref": reference}}, **rest})
    assert arguments.mismatch({"a": 1}) == "- a must be of type string, not number"


def test_nothing_is_fetched(lab, tmp_path):
    service = lab.service()
    service.routes["/text.json"] = TEXT
    url, file = f"{service.url}/text.json", tmp_path / "text.json"
    file.write_text(json.dumps(TEXT), encoding="utf-8")
    for schema in (
        {"$ref": url},
        {"$dynamicRef": url},
        {"$ref": file.as_uri()},
        {"$id": f"{service.url}/root.json", "$ref": "text.json"},
        {"$defs": {"unused": {"$ref": url}}},
        {"$ref": "#/unknown", "unknown": {"$ref": url}},
    ):
        assert rules(schema) == {"unresolved-ref"}
    assert rules({"$schema": url}) == {"unsupported-dialect"}
    assert rules({"$ref": "#/unknown", "unknown": {"$schema": url, "$ref": url}})
    assert service.seen == []


def test_text_that_only_looks_like_a_reference_is_left_alone():
    arguments = arguments_of({"properties": {"$ref": TEXT, "a": {"const": {"$ref": "#/nowhere"}}}})
    assert arguments.mismatch({"$ref": "x", "a": {"$ref": "#/nowhere"}}) is None


def test_reference_must_lead_to_a_schema():
    assert faults(with_schema({"$ref": "#/type"})) == [("unresolved-ref", f"{AT}/$ref")]


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#"},
        {"not": {"$ref": "#"}},
        {"if": {"$ref": "#"}},
        {"dependentSchemas": {"a": {"$ref": "#"}}},
        {"$dynamicAnchor": "n", "anyOf": [{"$dynamicRef": "#n"}]},
        chain(3, dict, last={"$ref": "#/$defs/d0"}),
    ],
)
def test_loop_that_consumes_no_input_is_refused(schema):
    assert rules(schema) == {"ref-loop"}


@pytest.mark.parametrize("closed", [{}, {"unevaluatedProperties": False}])
def test_recursion_into_the_value_is_admitted(closed):
    tree = {"properties": {"left": {"$ref": "#"}, "right": {"$ref": "#"}}}
    arguments = arguments_of({"allOf": [tree], **closed})
    assert arguments.mismatch(nested(lambda value: {"left": value}, 100, {})) is None
    assert "left.right must be of type object" in arguments.mismatch({"left": {"right": 1}})


@pytest.mark.parametrize(
    "schema",
    [
        chain(30, lambda ref: {"allOf": [ref, ref]}),
        chain(30, lambda ref: {"anyOf": [{"items": ref}, {"items": ref}]}),
        chain(30, lambda ref: {"properties": {"a": ref}, "patternProperties": {".": ref}}),
        chain(30, lambda ref: {"allOf": [ref], "unevaluatedItems": False}),
        nested(lambda inner: {"allOf": [inner], "unevaluatedProperties": False}, 30, {}),
        chain(2000, dict),
    ],
)
def test_schema_that_would_hang_or_overflow_the_validator_is_refused(schema):
    assert faults(with_schema(schema)) == [("ref-fan-out", AT)]


def test_one_definition_may_serve_many_properties():
    arguments = arguments_of(chain(30, lambda ref: {"type": "object", "properties": dict.fromkeys("xyz", ref)}))
    assert arguments.mismatch({"a": {"x": {"z": 1}}}) == "- a.x.z must be of type object, not number"


def test_fan_out_limit_is_a_setting():
    document = with_schema(chain(6, lambda ref: {"allOf": [ref, ref]}))
    admitted(document)
    (finding,) = findings(document, limits={"maxSchemaFanOut": 10})
    assert "maxSchemaFanOut" in finding.message


DEEPEST = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
from tests.catalog.admission.judging import admitted, nested

def check(document):
    arguments = admitted(document, limits={"maxJsonDepth": 250}).tools[0].arguments
    return arguments.mismatch(nested(lambda value: {"a": value}, 248, 1)) is not None

print(list(ThreadPoolExecutor(1).map(check, json.load(sys.stdin))))
"""


def test_deepest_admitted_schemas_and_values_do_not_overflow_the_native_stack():
    schemas = [
        chain(48, lambda ref: {"allOf": [ref]}, last={"$ref": "#"}),
        chain(495, lambda ref: {"type": "object", "properties": {"a": ref}}),
        nested(lambda inner: {"not": inner}, 245, {}),
    ]
    documents = json.dumps([with_schema(schema) for schema in schemas])
    run = subprocess.run([sys.executable, "-c", DEEPEST], input=documents, cwd=ROOT, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "[True, True, True]\n"), run.stderr
