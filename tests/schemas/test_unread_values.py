import asyncio
import json
from decimal import Decimal

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from bundlegate.core.jsontext import JsonError, decode
from bundlegate.core.memory import Account, MemoryBudget
from bundlegate.core.payloads import read_payload, unread
from bundlegate.schemas import unread_values
from bundlegate.schemas.compiling import Manner, Validator
from bundlegate.schemas.meter import Meter
from bundlegate.schemas.unread_values import judge_unread

STRICTLY = Manner(checks_spelling=True)
ROW = {"properties": {"dryRun": {"type": "boolean"}, "a": {"type": "integer"}, "b": {"maximum": 100}}}
SCHEMAS = [
    {},
    ROW,
    {"properties": {"a": {"items": ROW}}},
    {"properties": {"a": {"anyOf": [{"type": "object", **ROW}, {"type": "null"}]}, "b": {"items": {"minimum": 0}}}},
    {"properties": {"a": {"$ref": "#"}, "b": {"type": "integer"}, "dryRun": {"type": "boolean"}}},
    {"properties": {"a": {"uniqueItems": True}, "b": {"multipleOf": Decimal("0.01")}}},
    {"properties": {"a": {"not": {"type": "integer"}}, "b": {"exclusiveMinimum": 0}}},
]
NUMBERS = ["1", "1.0", "1.50", "100.000000000000000001", "0.99999999999999999999", "-1e-399", "1e-399", "1e2", "1e400"]
NUMBERS += ["1e401", "0e4000", "0.30000000000000004", "1" * 101, "1." + "5" * 101, "9007199254740992.5", "-5.0E-1"]
KEYS = ['"a"', '"b"', '"dryRun"', '"dry_run"', '"\\u0061"', '"x\\":"']
STRINGS = ['"가"', '"12:30"', '":"', '"[{"', '"\\\\"', '" 12345678901234567890"', "true", "null"]


def objects(inner):
    members = st.tuples(st.sampled_from(KEYS), st.sampled_from([":", " :\n"]), inner).map("".join)
    return st.lists(members, max_size=3).map(lambda found: "{" + ",".join(found) + "}")


TEXTS = objects(
    st.recursive(
        st.sampled_from(NUMBERS + STRINGS),
        lambda inner: objects(inner) | st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]"),
        max_leaves=6,
    )
)


def account():
    return Account(MemoryBudget(1 << 40))


def judged(schema, text, depth=64):
    return asyncio.run(judge_unread(Validator(schema), unread(text.encode(), depth, account()), STRICTLY))


def pairs_of(text):
    """With a repeated key twice, and each number as it was spelt."""
    return json.loads(text, object_pairs_hook=list, parse_float=lambda spelt: ("fraction", spelt))


@seed(1)
@settings(max_examples=1500, deadline=None, database=None)
@given(st.sampled_from(SCHEMAS), TEXTS)
def test_verdict_and_text_are_those_of_the_exact_reading(schema, text):
    try:
        payload = read_payload(text.encode(), 3, account())
    except JsonError:
        with pytest.raises(JsonError):
            judged(schema, text, 3)
        return
    faults, _ = Validator(schema).judge(payload.value, STRICTLY, Meter())
    found, sent = judged(schema, text, 3)
    assert [(fault.path, fault.keyword) for fault in found] == [(fault.path, fault.keyword) for fault in faults]
    if not faults:
        assert pairs_of(sent) == pairs_of(payload.take_spelt())
        assert b"\n" not in sent


@pytest.mark.parametrize("row", ['{"a": 1, "b": 1.50}', '{"b": 0.30000000000000004, "a": 7}'])
def test_large_table_is_judged_in_turns_and_goes_on_as_it_came(monkeypatch, row):
    monkeypatch.setattr(unread_values, "_judged_exactly", pytest.fail)
    text = '{"a": [' + ", ".join([row] * 120_000) + "]}"

    async def scenario():
        work = asyncio.create_task(judge_unread(Validator(SCHEMAS[2]), unread(text.encode(), 64, account()), STRICTLY))
        await asyncio.sleep(0)
        return work.done(), await work

    assert asyncio.run(scenario()) == (False, ([], text.encode()))


@pytest.mark.parametrize(
    ("last", "said"), [('{"a":1.5}', "type"), ('{"dry_run":true}', "additionalProperties"), ('{"a":"x","a":1}', None)]
)
def test_last_row_of_a_large_table_counts(last, said):
    faults, sent = judged(SCHEMAS[2], '{"a":[' + '{"a":1,"b":"가나다라마바사아자차"}, ' * 50_000 + last + "]}")
    assert [fault.keyword for fault in faults] == ([said] if said else [])
    assert sent.endswith(b'},{"a":1}]}') == (said is None)


@pytest.mark.parametrize("before", ["", '"_meta":{"copy":PART},', '"arguments":{"first":1},'])
def test_spared_object_is_the_one_that_an_exact_reading_finds(before):
    part = json.dumps({"numbers": [0.5] * 2000})
    text = ('{"params":{' + before + '"arguments":PART}}').replace("PART", part).encode()
    payload = read_payload(text, 64, account(), spare=("params", "arguments"))
    assert (payload.unread is None) == ("copy" in before)
    if payload.unread:
        payload.value["params"]["arguments"] |= payload.unread.read().value
    assert payload.value == decode(text, 64)


@pytest.mark.parametrize(
    "rule", [{"maxItems": 70_000}, {"not": {"minItems": 70_000}}, {"contains": {}, "maxContains": 70_000}]
)
@pytest.mark.parametrize("form", [lambda rule: rule, lambda rule: {"allOf": [rule]}, lambda rule: {"anyOf": [rule]}])
def test_rule_on_a_whole_table_sees_all_its_rows(rule, form):
    text = '{"a":[' + '{"b":"가나다라마바사아자차"},' * 70_000 + "{}]}"
    assert judged({"properties": {"a": form(rule)}}, text)[0]
