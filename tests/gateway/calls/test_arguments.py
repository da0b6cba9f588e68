import copy
import unicodedata
from decimal import Decimal

import pytest

from bundlegate.schemas.formats import EXAMPLES
from tests.catalog.admission.judging import admitted, with_schema
from tests.support.checking import MismatchError, checked_arguments
from tests.support.gateway import rpc, text_of
from tests.support.manifests import manifest, tool

FLAG, INTEGER, TEXT, NULL = ({"type": name} for name in ("boolean", "integer", "string", "null"))
ORDER = {"properties": dict.fromkeys(["dryRun", "id", "line1", "height", "pointX", "userId", "date"], True)}
OPT = {"properties": {"notifyUser": {"anyOf": [FLAG, NULL]}, "city": TEXT}}
CANCEL = {"properties": {"dryRun": FLAG, "isUrgent": FLAG, "flipX": FLAG, "모의실행": FLAG, "owner": TEXT, "opt": OPT}}


def checked(schema, arguments, *, lenient=False, **settings):
    """What is sent, or the refusal."""
    try:
        return checked_arguments(admitted(with_schema(schema), **settings).tools[0], arguments, lenient=lenient)
    except MismatchError as error:
        return str(error)


@pytest.mark.parametrize(
    "rest", [{}, {"unevaluatedProperties": False}, *({"additionalProperties": each} for each in (False, True, {}))]
)
@pytest.mark.parametrize("name", ["dry_run", "dry-run", "dryrun", "DRY_RUN", "dyrRun", "dryRuns", "dryRn", "dryRan"])
def test_near_spelling_is_refused_with_the_right_name(name, rest):
    is_only_a_guess = name in ("dyrRun", "dryRuns", "dryRn", "dryRan")
    if is_only_a_guess and rest.get("additionalProperties", False) is not False:
        assert checked(ORDER | rest, {name: True}) == {name: True}
    else:
        assert checked(ORDER | rest, {name: True}) == f"- {name} is not a known field. Did you mean dryRun?"


@pytest.mark.parametrize(
    ("schema", "wrap", "place"),
    [
        (ORDER, dict, "a"),
        ({"$ref": "#/$defs/order"}, dict, "a"),
        ({"anyOf": [ORDER, NULL]}, dict, "a"),
        ({"allOf": [{"properties": {"b": TEXT}}, ORDER]}, dict, "a"),
        ({"if": True, "then": ORDER}, dict, "a"),
        (ORDER | {"additionalProperties": True}, dict, "a"),
        ({"items": {"items": ORDER}}, lambda inner: [[], [inner]], "a[1][0]"),
        ({"prefixItems": [TEXT, ORDER]}, lambda inner: ["", inner], "a[1]"),
        ({"additionalProperties": ORDER}, lambda inner: {"k": inner}, "a.k"),
        ({"patternProperties": {"^k": ORDER}}, lambda inner: {"j": inner, "k": inner}, "a.k"),
    ],
)
def test_near_spelling_is_found_at_any_depth(schema, wrap, place):
    whole, arguments = {"properties": {"a": schema}, "$defs": {"order": ORDER}}, {"dryRun": False, "dry_run": True}
    assert checked(whole, {"a": wrap(arguments)}) == f"- {place}.dry_run is not a known field. Did you mean dryRun?"


@pytest.mark.parametrize(
    ("more", "arguments"),
    [
        ({}, dict.fromkeys(["note", "_id", "line2", "weight", "pointY", "data", "ids"], 1)),
        ({}, {"userId": 1, "userIds": [2]}),
        ({}, {"free": {"dry_run": 1}, "date": {"dry_run": 1}}),
        ({"additionalProperties": FLAG}, {"dry_run": True}),
        ({"additionalProperties": {"type": "array"}}, {"userIds": [2]}),
        ({"patternProperties": {"_": FLAG}}, {"dry_run": True}),
        ({"anyOf": [{"properties": {"dry_run": FLAG}}, True]}, {"dry_run": True}),
    ],
)
def test_honest_extra_names_and_map_keys_pass(more, arguments):
    assert checked(ORDER | more, arguments) is arguments


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        *(
            ({name: True}, "dryRun")
            for name in ("isDryRun", "is_dry_run", "--dry-run", "dry.run", "dryRun:", " dryRun")
        ),
        ({"dryRum": True}, "dryRun"),
        ({"urgent": True}, "isUrgent"),
        ({unicodedata.normalize("NFD", "모의실행"): True}, "모의실행"),
        ({"options": {"dryRun": True}}, "dryRun at the top level"),
        ({"opt": {"dry_run": True}}, "dryRun at the top level"),
        ({"notifyUser": False}, "notifyUser inside opt"),
        ({"opt.notifyUser": False}, "notifyUser inside opt"),
        ({"opt.city": "a"}, "city inside opt"),
    ],
)
def test_switch_in_another_form_or_at_another_depth_is_refused(arguments, meant):
    assert checked(CANCEL, arguments).endswith(f"is not a known field. Did you mean {meant}?")


@pytest.mark.parametrize(
    "arguments",
    [
        {"owned": True, "flipY": True, "city": "a", "extra": {"owner": "a"}},
        {"owner": "a", "isOwner": True},
        {"dryRun": True, "options": {"dryRun": True}, "notifyUser": True, "opt": {"notifyUser": True}},
    ],
)
def test_honest_neighbours_of_a_switch_pass(arguments):
    assert checked(CANCEL, arguments) is arguments


def test_search_for_a_misplaced_switch_leaves_a_wide_recursive_schema_callable():
    schema = {"properties": {f"p{n}": {"$ref": "#"} for n in range(60)}}
    arguments = {"extra": 1, **{f"p{n}": {"extra": 1} for n in range(60)}}
    assert checked(schema, arguments) is arguments


@pytest.mark.parametrize("rest", [{}, {"additionalProperties": False}])
def test_near_spelling_is_named_once_beside_other_faults(rest):
    schema = {"properties": {"orderNo": TEXT}, "required": ["orderNo"], **rest}
    assert checked(schema, {"order_no": "A"}).splitlines() == [
        "- orderNo is required",
        "- order_no is not a known field. Did you mean orderNo?",
    ]


@pytest.mark.parametrize(
    ("schema", "given", "sent"),
    [
        (INTEGER, "5", 5),
        ({"anyOf": [INTEGER, NULL]}, "5", 5),
        ({"type": "number"}, "12345678901234567.10", Decimal("12345678901234567.10")),
        (INTEGER, "1e2", 100),
        ({"anyOf": [INTEGER, NULL]}, "5.0", 5),
        ({"type": "number"}, "5.0", Decimal("5.0")),
        (FLAG, "false", False),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": "array", "items": INTEGER}, '["1", 2]', [1, 2]),
        ({"type": "object", "properties": {"b": TEXT}}, '{"b": null}', {}),
        ({"items": {"properties": {"b": TEXT, "c": NULL}}}, [{"b": None, "c": None}], [{"c": None}]),
        ({"properties": {"b": {"anyOf": [INTEGER, TEXT]}, "c": INTEGER}}, {"b": "5", "c": "5"}, {"b": "5", "c": 5}),
    ],
)
def test_lenient_bundle_mends_a_copy(schema, given, sent):
    whole, arguments = {"properties": {"a": schema}}, {"a": given}
    before = copy.deepcopy(arguments)
    assert repr(checked(whole, arguments, lenient=True)) == repr({"a": sent})
    assert arguments == before
    assert checked(whole, arguments).startswith("- a")


@pytest.mark.parametrize(
    ("schema", "given"),
    [(INTEGER, "5.5"), (INTEGER, "007"), (INTEGER, ""), (INTEGER, None), (FLAG, "1"), (TEXT, 5), (NULL, "null")],
)
def test_lenient_bundle_guesses_nothing(schema, given):
    assert checked({"properties": {"a": schema}, "required": ["a"]}, {"a": given}, lenient=True).startswith("- a must")


@pytest.mark.parametrize(
    "given",
    [["1e-4000"], ["9" * 101], ["[" + "[[]]," * 200_000 + "0]"], ["[" + "[[]]," * 10_000 + "0]"] * 20],
    ids=["exponent", "digits", "one dense string", "many dense strings"],
)
def test_string_is_no_way_round_the_limits_on_numbers_and_memory(given):
    schema = {"properties": {"a": {"items": {"type": ["number", "array"]}}}}
    assert checked(schema, {"a": given}, lenient=True).endswith("not string")


def test_near_spelling_inside_a_mended_string_is_refused():
    schema = {"properties": {"a": {"type": "object", **ORDER}}}
    assert checked(schema, {"a": '{"dry_run": true}'}, lenient=True).endswith("Did you mean dryRun?")


@pytest.mark.parametrize("dialect", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date", "2024-02-29", "2026-02-29"),
        ("date-time", "2026-01-31T10:00:00+09:00", "2026-01-31 10:00"),
        ("date-time-local", "2026-01-31T10:00:00.5", "2026-01-31T10:00:00Z"),
        ("time", "10:00:00Z", "25:00:00Z"),
        ("time-local", "10:00:00", "10 am"),
        ("partial-time", "10:00:00", "10:00:00Z"),
        ("duration", "PT15M", "15m"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", "123e4567"),
        ("email", "a@example.com", "a"),
        ("uri", "https://example.com/a", "a b"),
        ("hostname", "example.com", "-a"),
        ("ipv4", "192.0.2.1", "192.0.2.256"),
        ("ipv6", "2001:db8::1", ":::"),
        ("byte", "YQ==", "YQ"),
        ("int32", 2**31 - 1, 2**31),
        ("int64", -(2**63), Decimal("1e400")),
        ("int64", Decimal("1.0"), Decimal("1.5")),
        ("float", Decimal("1e38"), Decimal("1e39")),
        ("double", Decimal("1e308"), Decimal("1e309")),
    ],
)
def test_format_is_checked_only_where_a_bundle_asks(name, good, bad, dialect):
    schema = {**dialect, "properties": {"a": {"format": name}, "b": {"format": "password"}}}
    assert checked(schema, {"a": good, "b": ""}, assertFormats=True) == {"a": good, "b": ""}
    assert name in checked(schema, {"a": bad}, assertFormats=True)
    assert checked(schema, {"a": bad}) == {"a": bad}


def test_example_of_a_format_is_shown_and_has_the_format():
    for name, example in EXAMPLES.items():
        schema = {"properties": {"a": {"format": name}}}
        assert checked(schema, {"a": "soon"}, assertFormats=True).endswith(f"such as {example}")
        assert checked(schema, {"a": example}, assertFormats=True) == {"a": example}


def test_tool_service_gets_the_mended_arguments_and_never_a_misspelt_call(lab):
    schema = {"type": "object", "properties": {"dryRun": FLAG, "day": {"format": "date"}, "memo": TEXT}}
    service = lab.service(manifest(tool("cancel", inputSchema=schema)))
    gateway = lab.gateway(service.bundle(lenientArguments=True, assertFormats=True))
    assert "Did you mean dryRun?" in text_of(gateway.call("cancel", {"dry_run": True}))
    assert 'day is not a "date"' in text_of(gateway.call("cancel", {"day": "soon"}))
    gateway.call("cancel", {"dryRun": "true", "memo": None})
    assert [seen.body for seen in service.calls] == [b'{"dryRun":true}']


def test_each_costly_call_of_a_batch_gets_its_verdict(lab):
    schema = {"type": "object", "properties": {"a": {"pattern": r"^(a|aa)+\1$"}}}
    gateway = lab.gateway(lab.service(manifest(tool("match", inputSchema=schema))).bundle())

    def answers(*texts):
        calls = [rpc("tools/call", {"name": "match", "arguments": {"a": text}})[0] for text in texts]
        return [text_of(answer["result"]) for answer in gateway.http.post(gateway.url, json=calls).json()]

    costly = "a" * 11 + "!"
    assert "does not match" in text_of(gateway.call("match", {"a": costly}))
    assert all("does not match" in answer for answer in answers(*[costly] * 20))
    assert answers(*["aaaa"] * 20) == ['{"a":"aaaa"}'] * 20
