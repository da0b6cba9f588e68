"""A tool's schema as the rows of a parameter table. The rows are plain text, for any renderer to escape."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from bundlegate.core.jsontext import encode
from bundlegate.schemas.checks import TYPE_NAMES
from bundlegate.schemas.compiling import DEFAULT_DIALECT, dialect_of
from bundlegate.schemas.references import ReferenceGraph
from bundlegate.schemas.walking import REFERENCES, Schema

_FACTS = {
    "enum": "One of",
    "const": "Always",
    "default": "Default",
    "minimum": "At least",
    "exclusiveMinimum": "More than",
    "maximum": "At most",
    "exclusiveMaximum": "Less than",
    "multipleOf": "Multiple of",
    "minLength": "Minimum length",
    "maxLength": "Maximum length",
    "pattern": "Pattern",
    "format": "Format",
    "minItems": "Minimum items",
    "maxItems": "Maximum items",
    "uniqueItems": "Unique items",
    "minProperties": "Minimum properties",
    "maxProperties": "Maximum properties",
    "deprecated": "Deprecated",
}
_BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False}
_MAX_BLANKS = 1000
_MAX_DEPTH = 20


class Fact(NamedTuple):
    label: str
    values: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    """`a.b` is a member, `a[]` each item, `a[0]` one item, and `a.*` any other member."""
    type: str
    required: bool
    """Whether the parameter must be there whenever the object that holds it is sent."""
    description: str
    facts: tuple[Fact, ...]
    alternatives: tuple[str, ...] = ()
    """The alternatives to which the row belongs, outermost first, such as "1 of 2"."""
    is_alternative: bool = False
    """The row describes the last of `alternatives` as a whole. The rows of its members follow."""


class _Part(NamedTuple):
    """One of the subschemas that describe a value."""

    schema: Any
    certain: bool = True
    """Whether the subschema always applies. One inside an `anyOf` or a `oneOf` does not."""


class _Pending(NamedTuple):
    name: str
    required: bool
    declared: list[_Part]
    alternatives: tuple[str, ...] = ()
    is_alternative: bool = False


def parameter_rows(schema: Schema, *, splits_alternatives: bool = False) -> Iterator[Row]:
    """The rows of an admitted schema, parents first. An object's members are listed once, where it first appears.

    The branches of a `oneOf` or an `anyOf` are merged, unless `splits_alternatives` gives each its own rows.
    """
    return _Table(schema).rows(splits_alternatives=splits_alternatives)


def blank_value(schema: Schema) -> Any:
    """A value for a person to fill in. It has the required members at every depth, of the first alternative."""
    return _Table(schema).blank([_Part(schema)])


def root_type(schema: Schema) -> str:
    """Names the type of a schema's root, in words that can follow "a JSON"."""
    kinds = schema.get("type", "value")
    return " or ".join(kinds) if isinstance(kinds, list) else str(kinds)


class _Table:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._listed_at: dict[frozenset[int], str] = {}
        self._allowed_by: dict[int, list[str]] = {}
        self._blanks_left = _MAX_BLANKS

    @cached_property
    def _graph(self) -> ReferenceGraph:
        return ReferenceGraph(self._schema, dialect_of(self._schema) or DEFAULT_DIALECT)

    def rows(self, *, splits_alternatives: bool) -> Iterator[Row]:
        pending = [_Pending("", False, [_Part(self._schema)])]
        while pending:
            name, required, declared, within, is_alternative = pending.pop()
            merged = self._in_place(declared)
            parts = self._in_place(declared, without_choices=True) if splits_alternatives else merged
            members = [_Pending(*member, within) for member in self._members(name, parts)]
            for choice in (choice for part in parts for choice in _choices(part)) if splits_alternatives else ():
                for number, branch in enumerate(choice, 1):
                    members.append(
                        _Pending(name, False, [_Part(branch)], (*within, f"{number} of {len(choice)}"), True)
                    )
            facts = list(dict.fromkeys(fact for part in parts for fact in _facts(part)))
            shape = frozenset(
                id(part.schema) for each in members for part in each.declared if type(part.schema) is dict
            )
            if shape in self._listed_at:
                facts.append(Fact("Same structure as", (self._listed_at[shape] or "the whole object",)))
                members = []
            elif shape:
                self._listed_at[shape] = name
            row = Row(
                name, self._type(declared, merged), required, _description(parts), tuple(facts), within, is_alternative
            )
            # The array's own row says what type its items have.
            if is_alternative or (name and (row.facts or row.description or not name.endswith("[]"))):
                yield row
            pending.extend(reversed(members))

    def blank(self, declared: list[_Part], outer: tuple[frozenset[int], ...] = ()) -> Any:
        """`outer` identifies the values that hold this one, so that a recursive schema comes to an end."""
        self._blanks_left -= 1
        identity = frozenset(id(part.schema) for part in declared)
        if identity in outer or len(outer) > _MAX_DEPTH or self._blanks_left < 0:
            return None
        parts, outer = self._of_first_alternative(declared), (*outer, identity)
        for part in parts:
            if given := [part.schema[key] for key in ("const", "default") if part.schema.get(key) is not None]:
                return given[0]
            if allowed := _keyword(part, "enum", list):
                return allowed[0]
        required = dict.fromkeys(key for part in parts for key in _keyword(part, "required", list))
        kind = next((kind for part in parts for kind in _kinds(part) if kind != "null"), "object" if required else "")
        if kind == "object":
            properties = [_keyword(part, "properties", dict) for part in parts]
            return {key: self.blank([_Part(it[key]) for it in properties if key in it], outer) for key in required}
        if kind == "array":
            item = self.blank([_Part(sub) for part in parts if (sub := _keyword(part, "items", dict))], outer)
            is_needed = any(_keyword(part, "minItems", int) for part in parts) or (item and isinstance(item, dict))
            return [item] if is_needed else []
        return _BLANKS.get(kind)

    def _of_first_alternative(self, declared: list[_Part]) -> list[_Part]:
        while True:
            parts = [part for part in self._in_place(declared, without_choices=True) if isinstance(part.schema, dict)]
            seen = {id(part.schema) for part in (*declared, *parts)}
            firsts = [_Part(choice[0]) for part in parts for choice in _choices(part) if id(choice[0]) not in seen]
            if not firsts:
                return [part for part in parts if part.certain]
            declared = [*declared, *firsts]

    def _in_place(self, declared: list[_Part], *, without_choices: bool = False) -> list[_Part]:
        """These parts and all that they bring in, each once."""
        parts = list(declared)
        seen = {id(part.schema) for part in parts}
        for part in parts:
            for found in self._brought_in(part, without_choices) if isinstance(part.schema, dict) else ():
                if id(found.schema) not in seen:
                    seen.add(id(found.schema))
                    parts.append(found)
        return parts

    def _targets(self, part: _Part) -> Iterable[Any]:
        return () if part.schema.keys().isdisjoint(REFERENCES) else self._graph.node_of(part.schema).targets.values()

    def _brought_in(self, part: _Part, without_choices: bool) -> Iterator[_Part]:
        yield from (_Part(target, part.certain) for target in self._targets(part))
        for keyword in ("allOf", "anyOf", "oneOf"):
            branches = _keyword(part, keyword, list)
            is_certain = keyword == "allOf" or len(branches) == 1
            if without_choices and not is_certain:
                # Beside null, a single branch is the only way to give a value, so its rules hold.
                branches, is_certain = ([] if _is_choice(branches) else _without_null(branches)[:1]), True
            yield from (_Part(sub, part.certain and is_certain) for sub in branches)
        conditional = [part.schema.get("then"), part.schema.get("else")]
        for sub in [*conditional, *_keyword(part, "dependentSchemas", dict).values()]:
            if isinstance(sub, dict):
                yield _Part(sub, certain=False)

    def _members(self, name: str, parts: list[_Part]) -> list[tuple[str, bool, list[_Part]]]:
        prefix = f"{name}." if name else ""
        holders = [part for part in parts if isinstance(part.schema, dict)]
        # An optional object is written as one alternative beside null, and its own rules still hold.
        optional = [kinds for part in parts if (kinds := _kinds(part))] in (
            [["object"], ["null"]],
            [["null"], ["object"]],
        )
        found: dict[str, list[_Part]] = {}
        required: set[str] = set()
        for part in holders:
            part = part._replace(certain=part.certain or (optional and _kinds(part) == ["object"]))
            for label, sub in _labelled(part, name, prefix):
                found.setdefault(label, []).append(_Part(sub, part.certain))
            if part.certain:
                for key in _keyword(part, "required", list):
                    required.add(f"{prefix}{key}")
                    found.setdefault(f"{prefix}{key}", [])
        # A member that only one alternative declares has no other description to be weighed against.
        sole = {label: [held[0]._replace(certain=True)] for label, held in found.items() if len(held) == 1}
        return [(label, label in required, held) for label, held in (found | sole).items()]

    def _type(self, declared: list[_Part], parts: list[_Part], *, of_items: bool = False) -> str:
        """`parts` are the `declared` ones and all that they bring in."""
        if any(part.schema is False and part.certain for part in parts):
            return "not allowed"
        named = (_kinds(part) for part in parts if part.certain)
        certain = (self._allowed(part.schema) for part in declared if part.certain)
        alternatives = [self._allowed(part.schema) for part in declared if not part.certain]
        kinds = next(filter(None, chain(named, certain)), None) or _union(alternatives)
        possible = [kind for kind in dict.fromkeys(kinds) if kind != "integer" or "number" not in kinds]
        items = [_Part(sub, part.certain) for part in parts if (sub := _keyword(part, "items", dict))]
        array = "array"
        if items and not of_items and (held := self._type(items, self._in_place(items), of_items=True)) != "any":
            array = f"array of ({held})" if " or " in held else f"array of {held}"
        return " or ".join(array if kind == "array" else kind for kind in possible) or "any"

    def _allowed(self, schema: Any, depth: int = 0) -> list[str]:
        """The types that a subschema allows, by naming them or by listing values. It is empty if any may do."""
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return []
        if id(schema) not in self._allowed_by:
            self._allowed_by[id(schema)] = next(filter(None, self._restrictions(_Part(schema), depth + 1)), [])
        return self._allowed_by[id(schema)]

    def _restrictions(self, part: _Part, depth: int) -> Iterator[list[str]]:
        yield _kinds(part)
        yield from (self._allowed(sub, depth) for sub in (*self._targets(part), *_keyword(part, "allOf", list)))
        yield _kinds_of_values(part)
        for keyword in ("anyOf", "oneOf"):
            yield _union([self._allowed(sub, depth) for sub in _keyword(part, keyword, list) if sub is not False])
        if _keyword(part, "properties", dict):  # springdoc leaves out the type of a parent class.
            yield ["object"]


def _union(alternatives: list[list[str]]) -> list[str]:
    return list(dict.fromkeys(chain(*alternatives))) if all(alternatives) else []


def _keyword(part: _Part, keyword: str, kind: type) -> Any:
    """A keyword that the schema's dialect does not know may hold anything."""
    value = part.schema.get(keyword) if isinstance(part.schema, dict) else None
    return value if isinstance(value, kind) else kind()


def _without_null(branches: list[Any]) -> list[Any]:
    return [branch for branch in branches if _kinds(_Part(branch)) != ["null"]]


def _is_choice(branches: list[Any]) -> bool:
    """Branches that only name a type need no rows of their own, since the type's column has them all."""
    others = _without_null(branches)
    return len(others) > 1 and any(isinstance(branch, dict) and branch.keys() - {"type"} for branch in others)


def _choices(part: _Part) -> Iterator[list[Any]]:
    return (_without_null(it) for keyword in ("anyOf", "oneOf") if _is_choice(it := _keyword(part, keyword, list)))


def _labelled(part: _Part, name: str, prefix: str) -> Iterator[tuple[str, Any]]:
    yield from ((prefix + key, sub) for key, sub in _keyword(part, "properties", dict).items())
    yield from ((f"{prefix}/{key}/", sub) for key, sub in _keyword(part, "patternProperties", dict).items())
    if others := _keyword(part, "additionalProperties", dict):
        yield f"{prefix}*", others
    leading = _keyword(part, "prefixItems", list) or _keyword(part, "items", list)
    yield from ((f"{name}[{index}]", sub) for index, sub in enumerate(leading))
    if items := _keyword(part, "items", dict):
        yield f"{name}[]", items


def _kinds(part: _Part) -> list[str]:
    return [kind] if (kind := _keyword(part, "type", str)) else list(map(str, _keyword(part, "type", list)))


def _kinds_of_values(part: _Part) -> list[str]:
    has_const = isinstance(part.schema, dict) and "const" in part.schema
    values = [part.schema["const"]] if has_const else _keyword(part, "enum", list)
    return ["integer" if type(value) is int else TYPE_NAMES.get(type(value), "number") for value in values]


def _description(parts: list[_Part]) -> str:
    return next(
        (words for key in ("description", "title") for part in parts if (words := _keyword(part, key, str))), ""
    )


def _facts(part: _Part) -> Iterator[Fact]:
    for keyword, label in _FACTS.items():
        if isinstance(part.schema, dict) and keyword in part.schema:
            value = part.schema[keyword]
            values = value if keyword == "enum" and isinstance(value, list) else [value]
            literal = keyword in ("pattern", "format")
            shown = tuple(str(one) if literal else encode(one).decode() for one in values)
            yield Fact(label if part.certain else f"{label} (in one alternative)", shown)
