import pytest

from bundlegate.schemas.inclusion import gaps

TEXT = {"type": "string"}


def record(*names, **keywords):
    return {"type": "object", "properties": dict.fromkeys(names, TEXT), **keywords}


PLACES = {
    "root": lambda inner: inner,
    "nested": lambda inner: record(properties={"in": inner}),
    "items": lambda inner: record(properties={"in": {"type": "array", "items": inner}}),
    "map": lambda inner: record(additionalProperties=inner),
    "nullable": lambda inner: record(properties={"in": {"anyOf": [inner, {"type": "null"}]}}),
    "recursive": lambda inner: record(
        properties={"in": {"$ref": "#/$defs/a"}, "up": {"$ref": "#"}}, **{"$defs": {"a": inner}}
    ),
}
everywhere = pytest.mark.parametrize("at", PLACES.values(), ids=PLACES)


def summary(old, new, **options):
    return [(gap.rule, gap.verdict, gap.has_witness) for gap in gaps(old, new, **options)]


@everywhere
def test_a_new_optional_property_breaks_only_those_who_send_undeclared_ones(at):
    old, new = at(record("a")), at(record("a", "b"))
    assert summary(old, new) == []
    assert summary(old, new, declared_only=False) == [("type-narrowed", "breaking", True)]


@everywhere
def test_closing_an_object_is_compatible(at):
    assert summary(at(record("a")), at(record("a", additionalProperties=False))) == []


@everywhere
def test_a_property_removed_from_an_open_object_is_breaking_without_a_witness(at):
    assert summary(at(record("a", "b")), at(record("a"))) == [("property-removed", "breaking", False)]


@everywhere
def test_a_property_removed_from_a_closed_object_is_reported_once_with_a_witness(at):
    old, new = at(record("a", "b")), at(record("a", additionalProperties=False))
    assert summary(old, new) == [("property-removed", "breaking", True)]


@pytest.mark.parametrize(
    "free",
    [
        {"type": "object"},
        record(),
        record("a", additionalProperties=True),
        record("a", patternProperties={"^x": TEXT}),
        {"anyOf": [record("a"), {"type": "object"}]},
    ],
)
def test_typing_a_key_of_a_free_map_is_breaking(free):
    new = {"allOf": [free, record("b")]}
    assert summary(PLACES["nested"](free), PLACES["nested"](new)) == [("type-narrowed", "breaking", True)]


@pytest.mark.parametrize("old", [{"type": "object"}, record()])
def test_a_tool_without_arguments_may_gain_an_optional_one(old):
    assert summary(old, record("a")) == []


def test_a_property_that_moves_into_a_branch_is_still_declared():
    assert summary(record("a", "b"), record("a", allOf=[record("b")])) == []


def test_a_property_that_one_branch_of_a_tagged_union_loses_is_removed():
    def tagged(tag, *names):
        return record(properties={"tag": {"const": tag}} | dict.fromkeys(names, TEXT), required=["tag"])

    [gap] = gaps({"oneOf": [tagged(1, "a"), tagged(2, "a")]}, {"oneOf": [tagged(2, "a"), tagged(1)]})
    assert (gap.rule, gap.path) == ("property-removed", ("oneOf", 0, "properties", "a"))


@everywhere
@pytest.mark.parametrize("strict", [True, False])
def test_a_property_that_one_branch_of_an_untagged_union_loses_is_removed(at, strict):
    def by(key, *names):
        return record(key, *names, required=[key] * strict)

    old = at({"anyOf": [by("id", "verbose"), by("name", "verbose")]})
    [gap] = gaps(old, at({"anyOf": [by("name", "verbose"), by("id")]}))
    assert (gap.rule, gap.path[-4:]) == ("property-removed", ("anyOf", 0, "properties", "verbose"))
    assert gaps(old, at({"anyOf": [by("name", "verbose", "page"), by("url"), by("id", "verbose")]})) == []
    assert gaps(old, at(record("verbose", anyOf=[by("id"), by("name")]))) == []


@everywhere
@pytest.mark.parametrize("longest", [4, 6], ids=["narrowed", "widened"])
def test_steps_grow_linearly_with_the_changed_properties_of_one_object(at, longest, monkeypatch):
    def wide(length):
        return at(record(properties={f"p{n}": {**TEXT, "maxLength": length} for n in range(300)}))

    monkeypatch.setattr("bundlegate.schemas.inclusion.MAX_STEPS", 300 * 300)
    assert summary(wide(5), wide(longest)) == [("bound-tightened", "breaking", True)] * 300 * (longest < 5)
