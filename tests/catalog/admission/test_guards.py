import json

import pytest

from tests.catalog.admission.judging import admitted, faults, findings
from tests.support.manifests import manifest, tool
from tests.support.needs import outside_data


def taking(member, **keywords):
    return {"type": "object", "properties": {"a": member}, **keywords}


@pytest.mark.parametrize(
    ("fields", "pointer", "meant"),
    [
        ({"enabled": False}, "/enabled", "_meta.enabled"),
        ({"enabled": "false", "meta": {"enabled": True}}, "/enabled", "_meta.enabled"),
        ({"meta": {"enable": False}}, "/_meta/enable", "_meta.enabled"),
        ({"meta": {"Enabeld": 0}}, "/_meta/Enabeld", "_meta.enabled"),
        ({"meta": {"disabled": True}}, "/_meta/disabled", "_meta.enabled"),
        ({"annotations": {"enabled": False}}, "/annotations/enabled", "_meta.enabled"),
        ({"Meta": {"listed": False}}, "/Meta/listed", "_meta.listed"),
        ({"meta": {"active": False}}, "/_meta/active", "_meta.enabled"),
        ({"meta": {"visible": False}}, "/_meta/visible", "_meta.listed"),
        ({"annotations": {"isReadOnly": True}}, "/annotations/isReadOnly", "annotations.readOnlyHint"),
        ({"hidden": True}, "/hidden", "_meta.listed"),
        ({"meta": {"timeout": 100}}, "/_meta/timeout", "_meta.timeoutMillis"),
        ({"timeout_millis": 100}, "/timeout_millis", "_meta.timeoutMillis"),
        ({"annotations": {"readonlyHint": True}}, "/annotations/readonlyHint", "annotations.readOnlyHint"),
        ({"annotations": {"readOnly": True}}, "/annotations/readOnly", "annotations.readOnlyHint"),
        ({"readOnlyHint": False, "annotations": {"readOnlyHint": True}}, "/readOnlyHint", "annotations.readOnlyHint"),
        ({"annotation": {"destructiveHint": True}}, "/annotation/destructiveHint", "annotations.destructiveHint"),
        ({"annotations": {"idempotantHint": True}}, "/annotations/idempotantHint", "annotations.idempotentHint"),
        ({"output_schema": {}}, "/output_schema", "outputSchema"),
        ({"meta": {"endPoint": "/v2/a"}}, "/_meta/endPoint", "endpoint"),
        ({"inputSchema": taking({}), "required": ["a"]}, "/required", "inputSchema.required"),
        ({"additionalProperties": False}, "/additionalProperties", "inputSchema.additionalProperties"),
        ({"inputSchema": taking({}, requried=["a"])}, "/inputSchema/requried", "required"),
        ({"inputSchema": taking({"maxlength": 3})}, "/inputSchema/properties/a/maxlength", "maxLength"),
        ({"outputSchema": {"items": {"maximun": 1.5}}}, "/outputSchema/items/maximun", "maximum"),
    ],
)
def test_guard_that_would_be_ignored_refuses_the_manifest(fields, pointer, meant):
    [finding] = findings(manifest(tool(**fields)))
    assert (finding.rule, finding.pointer, finding.tool) == ("ignored-guard", f"/tools/0{pointer}", "echo")
    assert f"Did you mean {meant}?" in finding.message


@pytest.mark.parametrize(("field", "value"), [("enabled", False), ("disabled", True), ("endPoint", "/v2")])
def test_guard_on_the_whole_manifest_is_refused_too(field, value):
    assert faults(manifest(tool(), **{field: value})) == [("ignored-guard", f"/{field}")]


@pytest.mark.parametrize(
    "fields",
    [
        {"enabled": True},
        {"enabled": False, "meta": {"enabled": False}},
        {"x-enabled": False, "_enabled": False, "enabledFor": ["kr"], "enabledAt": 0, "enabler": "team"},
        {"meta": {"linted": False, "limited": False, "listener": False, "hidden": False, "enable": "2027-01-01"}},
        {"meta": {"timeoutMillis": 5, "timeout": 1}},
        {"timeout": 5, "readOnly": True, "endpoints": ["/a"], "required": ["a-licence"]},
        {"metadata": {"enabled": False}, "cache": {"enabled": False}, "meta": {"audit": {"enabled": False}}},
        {"endPoint": "/a", "meta": {"endpoint": "/a"}},
        {"inputSchema": taking({"maxLength": 3, "max_length": 3, "_type": "a", "requires": ["b"], "types": "a"})},
        {"inputSchema": {"type": "object", "properties": {"maxlength": {}, "item": {}}, "default": {"requried": []}}},
    ],
)
def test_honest_or_harmless_unknown_field_is_admitted(fields):
    assert "echo" in admitted(manifest(tool(**fields), enabled=True, timeout=5)).claims


@pytest.mark.parametrize("language", ["en", "ko"])
def test_real_tools_are_admitted(language):
    text = outside_data(f"data/tool-search/{language}.manifest.json").read_bytes()
    document = json.loads(text)
    assert len(admitted(text, id=document["bundleId"]).tools) == len(document["tools"])
