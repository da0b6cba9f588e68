import copy

import pytest

from tests.schemas.generating import admit
from tests.support.checking import MismatchError, checked_output
from tests.support.gateway import LEGACY, STATELESS, text_of
from tests.support.manifests import manifest, tool
from tests.support.service import Answer

TEXT, NULL = {"type": "string"}, {"type": "null"}
ORDER = {"type": "object", "properties": {"id": TEXT, "memo": TEXT, "note": {"type": ["string", "null"]}}}


@pytest.mark.parametrize(
    ("schema", "wrap"),
    [
        (ORDER, dict),
        ({"items": {"$ref": "#/$defs/order"}}, lambda inner: [dict(inner) for _ in range(20_000)]),
        ({"properties": {"a": {"anyOf": [ORDER, NULL]}}}, lambda inner: {"a": inner}),
        ({"oneOf": [{"required": ["other"]}, ORDER]}, dict),
        ({"additionalProperties": {"allOf": [ORDER]}}, lambda inner: {"k": inner}),
        ({"if": True, "then": ORDER}, dict),
    ],
)
def test_null_in_an_optional_field_counts_as_absent(schema, wrap):
    reply = wrap({"id": "1", "memo": None, "note": None})
    before = copy.deepcopy(reply)
    assert checked_output(admit({**schema, "$defs": {"order": ORDER}}), reply) == wrap({"id": "1", "note": None})
    assert reply == before


def test_matching_reply_is_not_copied():
    reply = {"id": "1", "Memo": 1, "note": None}
    assert checked_output(admit(ORDER), reply) is reply


@pytest.mark.parametrize(
    ("schema", "reply", "said"),
    [
        (ORDER | {"required": ["id"]}, {"id": None, "memo": None}, "- id must be of type string, not null"),
        ({"allOf": [ORDER], "required": ["id"]}, {"id": None}, "- id must be of type string, not null"),
        ({"items": TEXT}, [None], "- [0] must be of type string, not null"),
        ({"items": {"type": "integer"}}, ["5"], "- [0] must be of type integer, not string"),
    ],
)
def test_any_other_mismatch_stands(schema, reply, said):
    with pytest.raises(MismatchError) as refusal:
        checked_output(admit(schema), reply)
    assert str(refusal.value) == said


@pytest.fixture(scope="module")
def typed(module_lab):
    rows = tool("rows", outputSchema={"type": "array", "items": {"type": "number"}})
    service = module_lab.service(manifest(rows, tool("order", outputSchema=ORDER)))
    service.routes |= {"/tools/rows": Answer("[1.50]"), "/tools/order": Answer({"id": "A-1", "memo": None})}
    return module_lab.gateway(service.bundle())


def test_order_with_a_null_memo_is_a_success(typed):
    result = typed.call("order")
    assert (result["isError"], result["structuredContent"]) == (False, {"id": "A-1"})


@pytest.mark.parametrize(("version", "is_typed"), [(STATELESS, True), (LEGACY, False), (None, False)])
def test_array_is_structured_where_the_version_allows_it_and_always_text(typed, version, is_typed):
    rows, order = typed.result("tools/list", version=version)["tools"]
    assert ("outputSchema" in rows, order["outputSchema"]) == (is_typed, ORDER)
    reply = typed.request("tools/call", {"name": "rows"}, version=version)
    assert ('"structuredContent":[1.50]' in reply.text) == ("structuredContent" in reply.text) == is_typed
    assert text_of(reply.json()["result"]) == "[1.50]"
