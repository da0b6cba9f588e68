import copy
import json
from collections import Counter
from pathlib import Path

import pytest

from bundlegate.core.jsontext import value_at
from bundlegate.schemas.inclusion import gaps
from bundlegate.schemas.walking import walk
from tests.support.needs import outside_data

CONTRACT = Path(__file__).parents[3] / "contract" / "schemas"


def edits(node):
    """What the owner of a tool might do to one subschema."""
    yield {"description": "Reworded."}
    match node.get("type"):
        case "string":
            yield from [{"maxLength": 40}, {"pattern": "^[a-z0-9-]+$"}, {"type": ["string", "null"]}]
        case "number" | "integer":
            yield from [{"type": "integer"}, {"maximum": 50}, {"minimum": 0}]
        case "array":
            yield from [{"maxItems": 20}, {"minItems": 1}, {"uniqueItems": True}]
        case "object":
            properties = node.get("properties", {})
            yield from [{"required": list(properties)}, {"required": []}, {"additionalProperties": False}]
            yield {"properties": properties | {"added": {"type": "boolean"}}}
            yield {"properties": dict(list(properties.items())[1:])}
    for keyword in ("enum", "anyOf", "oneOf"):
        if len(node.get(keyword, ())) > 1:
            yield from [{keyword: node[keyword][1:]}, {keyword: node[keyword][::-1]}]


def edited(schema, path, edit):
    schema = copy.deepcopy(schema)
    value_at(schema, path).update(edit)
    return schema


def verdicts_on_real_tools():
    counts = Counter()
    for tool in json.loads(outside_data("data/github-tools.manifest.json").read_bytes())["tools"]:
        old = tool["inputSchema"]
        for path, node in walk(old):
            for edit in edits(node):
                if (new := edited(old, path, edit)) != old:
                    counts[max((gap.verdict for gap in gaps(old, new)), default="compatible")] += 1
    return counts


def test_under_two_percent_of_edits_to_real_tools_are_unproven():
    counts = verdicts_on_real_tools()
    assert min(counts["compatible"], counts["breaking"]) > 1000
    assert counts["unproven"] < 0.02 * counts.total()


@pytest.mark.parametrize(
    ("definition", "edit", "rule"),
    [
        ("Tool", {"required": ["title"]}, "required-added"),
        ("ToolAnnotations", {"required": ["readOnlyHint"]}, "required-added"),
        ("ToolName", {"maxLength": 48}, "bound-tightened"),
        ("ToolName", {"pattern": "^[A-Za-z0-9_./-]{1,63}$"}, "pattern-changed"),
        ("ToolName", {"pattern": "^[A-Za-z0-9_/-]{1,64}$"}, "pattern-changed"),
        ("ToolName", {"not": {"pattern": "^admin[.]"}}, "exclusion-added"),
        ("ToolMeta", {"if": {"required": ["aliases"]}, "then": {"required": ["listed"]}}, "required-added"),
        ("ToolMeta", {"properties": {"owner": {"type": "string"}}}, "type-narrowed"),
    ],
)
def test_a_tightened_contract_yields_a_manifest_that_it_would_refuse(definition, edit, rule):
    old = json.loads((CONTRACT / "manifest.schema.json").read_bytes())
    [gap] = gaps(old, edited(old, ("$defs", definition), edit), declared_only=False)
    assert (gap.rule, gap.verdict, gap.path[:2]) == (rule, "breaking", ("$defs", definition))
    assert gap.witness["tools"]


def test_a_loosened_contract_has_no_gap():
    old = json.loads((CONTRACT / "manifest.schema.json").read_bytes())
    new = edited(old, ("$defs", "ToolName"), {"pattern": "^[A-Za-z0-9_.:/-]{1,128}$"})
    assert gaps(old, new, declared_only=False) == []
