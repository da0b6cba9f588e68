"""Reads a valid schema of any admitted dialect into terms, with the meaning that the gateway's validator gives it."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from bundlegate.core.jsontext import Path, encode, unescaped, value_at
from bundlegate.schemas.compiling import DEFAULT_DIALECT, dialect_of
from bundlegate.schemas.inclusion.terms import (
    NUMBERS,
    ComparisonLimit,
    Op,
    Selector,
    Term,
    digest,
    negated,
    one_of_values,
    scalar,
)
from bundlegate.schemas.walking import IN_PLACE, Schema, children, walk

_STRING, _OBJECT, _ARRAY = ("string",), ("object",), ("array",)
_BOUNDS = {"minimum": (1, False), "exclusiveMinimum": (1, True), "maximum": (-1, False), "exclusiveMaximum": (-1, True)}
_SIZES = {
    prefix + noun: (side, kinds)
    for prefix, side in [("min", 1), ("max", -1)]
    for noun, kinds in [("Length", _STRING), ("Items", _ARRAY), ("Properties", _OBJECT)]
}
_SINCE_2019 = frozenset(["dependentRequired", "dependentSchemas", "unevaluatedProperties", "unevaluatedItems"])
_ANNOTATIONS = frozenset(["title", "description", "$comment", "default", "examples", "deprecated", "format"])
_SCOPED = frozenset(["$dynamicRef", "$recursiveRef"])


class _UnfollowedError(Exception):
    """The target of a reference depends on `$id` or on dynamic scope, which the comparison does not follow."""


def translate(schema: Schema, budget: ComparisonLimit) -> Term:
    try:
        return _Document(schema, budget).root()
    except _UnfollowedError:
        return Term(Op.OPAQUE, ("document", digest(_essence(schema))))


def _essence(schema: Schema) -> list[object]:
    below = dict(children(schema))
    own: list[object] = []
    for keyword, value in sorted(schema.items()):
        if keyword in _ANNOTATIONS or (keyword,) in below:
            continue
        if isinstance(value, dict | list):
            members = value.items() if isinstance(value, dict) else enumerate(value)
            value = [isinstance(value, dict), *(pair for pair in members if (keyword, pair[0]) not in below)]
        own.append((keyword, encode(value)))
    return [own, sorted((repr(steps), digest(_essence(child))) for steps, child in below.items())]


class _Document:
    def __init__(self, schema: Schema, budget: ComparisonLimit) -> None:
        self._schema = schema
        self._budget = budget
        self._dialect = dialect_of(schema) or DEFAULT_DIALECT
        self._draft7 = "draft-07" in self._dialect
        self._references: dict[Path, Term] = {}
        self._unread: list[Path] = []
        self._outlines: dict[Path, tuple[bytes, list[Path]]] = {}
        self._anchors = {node["$anchor"]: path for path, node in walk(schema) if isinstance(node.get("$anchor"), str)}

    def root(self) -> Term:
        root = self._term(self._schema, ())
        for path in self._unread:
            self._references[path].parts.append(self._term(value_at(self._schema, path), path))
        return root

    def _term(self, node: Any, path: Path) -> Term:
        if isinstance(node, bool):
            return Term(Op.ALL if node else Op.ANY, path=path)
        self._budget.spend()
        if _SCOPED & node.keys() or (path and ("$id" in node or dialect_of(node, self._dialect) != self._dialect)):
            raise _UnfollowedError
        keywords = ["$ref"] if self._draft7 and "$ref" in node else node
        parts = [
            term
            for keyword in keywords
            if not (self._draft7 and keyword in _SINCE_2019)
            for read in (self._scalars, self._objects, self._arrays, self._logic)
            for term in read(node, keyword, (*path, keyword))
        ]
        return Term(Op.ALL, None, parts, path)

    def _scalars(self, node: Schema, keyword: str, path: Path) -> Iterator[Term]:
        value = node[keyword]
        if keyword == "type":
            names = [value] if isinstance(value, str) else value
            kinds = {kind for name in names for kind in (NUMBERS if name == "number" else [name])}
            yield Term(Op.TYPE, tuple(sorted(kinds)), path=path)
        elif keyword in ("enum", "const"):
            yield one_of_values(value if keyword == "enum" else [value], path)
        elif keyword in _BOUNDS:
            side, exclusive = _BOUNDS[keyword]
            yield Term(Op.BOUND, (side, scalar(value)[1], exclusive), [], path, NUMBERS)
        elif keyword == "multipleOf":
            yield Term(Op.MULTIPLE, scalar(value)[1], [], path, NUMBERS)
        elif keyword in _SIZES:
            yield Term(Op.SIZE, (_SIZES[keyword][0], int(value)), [], path, _SIZES[keyword][1])
        elif keyword == "pattern":
            yield Term(Op.PATTERN, value, [], path, _STRING)
        # Only draft-07 asserts these keywords.
        elif keyword in ("contentEncoding", "contentMediaType") and self._draft7:
            yield Term(Op.OPAQUE, (keyword, value, node.get("contentEncoding")), [], path, _STRING)

    def _objects(self, node: Schema, keyword: str, path: Path) -> Iterator[Term]:
        value = node[keyword]
        if keyword == "required":
            yield from (Term(Op.REQUIRED, name, [], (*path, index), _OBJECT) for index, name in enumerate(value))
        elif keyword == "properties":
            yield from (self._member(Op.PROPERTY, name, sub, (*path, name)) for name, sub in value.items())
        elif keyword == "patternProperties":
            yield from (self._member(Op.OTHERS, Selector((key,)), sub, (*path, key)) for key, sub in value.items())
        elif keyword == "unevaluatedProperties" and {*IN_PLACE, "$ref", "additionalProperties"} & node.keys():
            yield Term(Op.OPAQUE, (value is not False, self._fingerprint(path[:-1])), [], path, _OBJECT)
        elif keyword in ("additionalProperties", "unevaluatedProperties"):
            names, patterns = (tuple(sorted(node.get(key, ()))) for key in ("properties", "patternProperties"))
            yield self._member(Op.OTHERS, Selector((), names, patterns), value, path)
        elif keyword == "propertyNames":
            yield self._member(Op.NAMES, None, value, path)
        elif keyword in ("dependencies", "dependentRequired", "dependentSchemas"):
            for name, needed in value.items():
                here = (*path, name)
                if isinstance(needed, list):
                    then = Term(Op.ALL, None, list(self._objects({"required": needed}, "required", here)), here)
                else:
                    then = self._term(needed, here)
                present = Term(Op.ALL, None, [Term(Op.TYPE, _OBJECT), Term(Op.REQUIRED, name, kinds=_OBJECT)])
                yield _implication(present, then, here)

    def _arrays(self, node: Schema, keyword: str, path: Path) -> Iterator[Term]:
        value = node[keyword]
        prefix = "prefixItems" if self._dialect == DEFAULT_DIALECT else "items"
        if keyword == prefix and isinstance(value, list):
            yield from (self._member(Op.ITEM, index, sub, (*path, index)) for index, sub in enumerate(value))
        elif keyword == "items":
            yield self._member(Op.ITEMS, len(node.get(prefix, ())) if prefix != keyword else 0, value, path)
        elif keyword == "additionalItems" and isinstance(node.get("items"), list):
            yield self._member(Op.ITEMS, len(node["items"]), value, path)
        elif keyword == "uniqueItems" and value:
            yield Term(Op.UNIQUE, None, [], path, _ARRAY)
        elif keyword == "unevaluatedItems":
            yield Term(Op.OPAQUE, (keyword, self._fingerprint(path[:-1])), [], path, _ARRAY)
        elif keyword == "contains":
            wanted = self._term(value, path)
            counts = (1, None) if self._draft7 else (node.get("minContains", 1), node.get("maxContains"))
            if counts[0] >= 1:
                yield Term(Op.NOT, None, [Term(Op.ITEMS, 0, [negated(wanted)], kinds=_ARRAY)], path, _ARRAY)
            if counts[0] > 1 or counts[1] is not None:
                yield Term(Op.OPAQUE, (keyword, counts), [wanted], path, _ARRAY)

    def _logic(self, node: Schema, keyword: str, path: Path) -> Iterator[Term]:
        value = node[keyword]
        if keyword in ("allOf", "anyOf", "oneOf"):
            parts = [self._term(sub, (*path, index)) for index, sub in enumerate(value)]
            yield Term(Op.ALL if keyword == "allOf" else Op.ANY, None, parts, path)
            if keyword == "oneOf":
                yield negated(Term(Op.SEVERAL, None, parts), path)
        elif keyword == "not":
            yield negated(self._term(value, path), path)
        elif keyword in ("then", "else") and "if" in node:
            condition = self._term(node["if"], (*path[:-1], "if"))
            yield _implication(condition if keyword == "then" else negated(condition), self._term(value, path), path)
        elif keyword == "$ref":
            target = self._target(value)
            if target not in self._references:
                self._references[target] = Term(Op.REF, self._fingerprint(target), path=target)
                self._unread.append(target)
            yield self._references[target]

    def _member(self, op: Op, arg: object, node: Any, path: Path) -> Term:
        return Term(op, arg, [self._term(node, path)], path, _ARRAY if op in (Op.ITEM, Op.ITEMS) else _OBJECT)

    def _target(self, reference: str) -> Path:
        document, _, fragment = reference.partition("#")
        if document and document != self._schema.get("$id"):
            raise _UnfollowedError
        if fragment in self._anchors and not self._draft7:
            return self._anchors[fragment]
        first, *steps = unquote(fragment).split("/")
        path: Path = ()
        for step in steps:
            name = unescaped(step)
            parent = value_at(self._schema, path)
            if path and isinstance(parent, dict) and isinstance(parent.get("$id"), str):
                raise _UnfollowedError
            path = (*path, int(name) if isinstance(parent, list) and name.isdecimal() else name)
        if first or not isinstance(value_at(self._schema, path), dict | bool):
            raise _UnfollowedError
        return path

    def _fingerprint(self, start: Path) -> bytes:
        """Gives a digest that is equal in two documents only if this schema and all that it refers to are equal."""
        pending, numbers, outlines = [start], {start: 0}, []
        for path in pending:
            essence, targets = self._outline(path)
            self._budget.spend(1 + len(targets) // 8)
            for target in targets:
                if target not in numbers:
                    numbers[target] = len(pending)
                    pending.append(target)
            outlines.append((essence, [numbers[target] for target in targets]))
        return digest((self._dialect, outlines))

    def _outline(self, path: Path) -> tuple[bytes, list[Path]]:
        if path not in self._outlines:
            node = value_at(self._schema, path)
            if isinstance(node, bool):
                return digest(node), []
            nodes = [sub for _, sub in walk(node)]
            self._budget.spend(len(nodes))
            if any(_SCOPED & sub.keys() or ("$id" in sub and sub is not self._schema) for sub in nodes):
                raise _UnfollowedError
            references = sorted({sub["$ref"] for sub in nodes if isinstance(sub.get("$ref"), str)})
            self._outlines[path] = digest(_essence(node)), [self._target(reference) for reference in references]
        return self._outlines[path]


def _implication(condition: Term, consequence: Term, path: Path) -> Term:
    return Term(Op.ANY, "if", [negated(condition), consequence], path)
