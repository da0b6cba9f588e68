"""All-or-nothing admission: a manifest's bytes become a bundle, or a list of its faults."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import ValidationError

from bundlegate import jsontext
from bundlegate.admission.guards import ignored_in_manifest, ignored_in_tool
from bundlegate.admission.projection import SCHEMA_FIELDS, public_entry
from bundlegate.admission.reading import Unreadable, read_manifest
from bundlegate.admission.routes import routes_in
from bundlegate.admission.selection import Selection
from bundlegate.admission.tokens import leaked_tokens
from bundlegate.admission.translation import Translation
from bundlegate.admission.verdicts import Refusal, Terms
from bundlegate.catalog.tools import Bundle, Claim, Tool
from bundlegate.findings import MAX_FAULTS, Finding, Place, quotable, tool_name_at
from bundlegate.jsontext import Path, pointer, shown, value_at
from bundlegate.schemas import header_params
from bundlegate.schemas.contract import Model, Shape, explained, violated_schema
from bundlegate.schemas.staging import RULE, Breach
from bundlegate.schemas.validation import ToolSchema, admit_schema
from bundlegate_contract import manifest_schema

MANIFEST = Shape(manifest_schema.Manifest, "manifest")
TOOL = Shape(manifest_schema.Tool, "manifest", in_defs=True)
_RULES_BY_KEYWORD = {"required": "missing-field", "type": "wrong-type"}
TOO_MANY_FAULTS = "too-many-faults"
_LONGEST_LIST = 256  # the largest maxItems in a tool


class _TooManyFaults(Exception):
    """Ends the search, whose time and memory would otherwise follow the number of faults."""


def too_many_faults() -> Finding:
    problem = f"has over {MAX_FAULTS} faults, and the rest were not looked for. Fix these, and check again."
    return Place().error(TOO_MANY_FAULTS, (), problem)


def admit_manifest(translation: Translation, terms: Terms) -> Bundle | Refusal:
    try:
        document, tool_texts = read_manifest(translation.manifest, terms.limits)
    except Unreadable as error:
        return Refusal((error.finding,))
    return _Admission(translation, document, terms).judge(tool_texts)


class _Admission:
    """One run over one manifest. A field that breaks the contract is left out of the later checks."""

    def __init__(self, translation: Translation, document: Any, terms: Terms) -> None:
        self._translation = translation
        self._document = document
        self._terms = terms
        self._findings: list[Finding] = []
        self._faulty: set[Path] = set()
        self._faulty_pointers: set[str] = set()
        self._claims: dict[str, Claim] = {}
        self._disabled: list[str] = []
        self._selection = Selection(terms.include, terms.exclude)
        self._not_included = 0

    def judge(self, tool_texts: list[bytes]) -> Bundle | Refusal:
        tools: list[Tool | None] = []
        try:
            self._whole()
            tools.extend(self._tool(index, tool_text) for index, tool_text in enumerate(tool_texts))
            manifest = None if self._findings else self._built(MANIFEST, self._document, ())
        except _TooManyFaults:
            self._findings.append(too_many_faults())
            manifest = None
        if tool_texts:
            empty(self._document["tools"])
        if manifest is None:
            empty(tools)
            revision = self._sound("revision")
            return Refusal(tuple(self._findings), quotable(revision) if isinstance(revision, str) else None)
        empty(manifest.tools)
        translation = self._translation
        return Bundle(
            id=manifest.bundle_id,
            revision=manifest.revision and quotable(manifest.revision),
            digest=hashlib.sha256(translation.received).hexdigest(),
            received=translation.received,
            text=translation.manifest,
            tools=tuple(tool for tool in tools if tool),
            disabled=tuple(self._disabled),
            claims=self._claims,
            findings=(*translation.findings, *self._selection.unmatched("")),
            not_included=self._not_included,
        )

    def _whole(self) -> None:
        """The contract, and all that lies outside the tools."""
        for path, breach in _contract_faults(self._document):
            if path not in self._faulty:
                self._faulty.add(path)
                self._faulty_pointers.add(pointer(path))
                self._report(_rule_of(breach), path, _problem_of(breach))
        bundle_id, wanted = self._sound("bundleId"), self._terms.bundle_id
        if bundle_id and wanted is not None and wanted != bundle_id:
            problem = f"is {shown(bundle_id)}, but the gateway's configuration has {shown(wanted)}. Make them equal."
            self._report("bundle-id-mismatch", ("bundleId",), problem)
        self._add_new(found for found in self._translation.findings if found.severity == "error")
        if isinstance(self._document, dict):
            head = {key: value for key, value in self._document.items() if key != "tools"}
            for check in (leaked_tokens, routes_in, ignored_in_manifest):
                self._add(check(head, Place()))

    def _tool(self, index: int, text: bytes) -> Tool | None:
        """Checks a tool, and returns it if it is enabled and the manifest has no fault so far."""
        at = ("tools", index)
        entry = self._document["tools"][index]
        if not isinstance(entry, dict):
            return None
        place = Place(self._document, at)
        for check in (leaked_tokens, routes_in, ignored_in_tool) if self._terms.minds_strays else (leaked_tokens,):
            self._add(check(entry, place))
        self._claim(*at, "name")
        for position in range(len(self._sound(*at, "_meta", "aliases") or ())):
            self._claim(*at, "_meta", "aliases", position)
        received = jsontext.verbatim(text)
        arguments, output = (self._schema((*at, field), received.get(field)) for field in SCHEMA_FIELDS)
        mirrored = self._header_params((*at, "inputSchema"))
        if self._findings or arguments is None:
            return None
        # Built one by one, so that no single step keeps the interpreter from serving requests.
        model = self._document["tools"][index] = self._built(TOOL, entry, at)
        if model is None:
            return None
        if not self._is_selected([model.name, *(model.meta.aliases or ())]):
            return None
        if not model.meta.enabled:
            self._disabled.append(model.name)
            return None
        return Tool(
            name=model.name,
            aliases=tuple(model.meta.aliases or ()),
            bundle_id=self._document["bundleId"],
            version=model.meta.version,
            binding=self._translation.bindings[model.name],
            timeout_millis=model.meta.timeout_millis,
            read_only=bool(model.annotations and model.annotations.read_only_hint),
            listed=bool(model.meta.listed),
            public=public_entry(model, received),
            arguments=arguments,
            output=output,
            header_params=mirrored,
        )

    def _is_selected(self, names: list[str]) -> bool:
        """A tool that is not gives up its names, so that `exclude` can end a clash between two bundles."""
        if self._selection.takes([*names, *(name.removeprefix(self._terms.name_prefix) for name in names)]):
            return True
        self._not_included += 1
        for name in names:
            del self._claims[name]
        return False

    def _built(self, shape: Shape[Model], value: Any, at: Path) -> Model | None:
        """A model can be stricter than its schema: it has another regex engine."""
        try:
            return shape.build(value)
        except ValidationError as error:
            for fault in error.errors():
                self._report("invalid-value", (*at, *fault["loc"]), f"is not valid: {fault['msg']}.")
            return None

    def _claim(self, *path: str | int) -> None:
        if (name := self._sound(*path)) is None:
            return
        if not name.startswith(self._terms.name_prefix):
            self._report(
                "name-prefix",
                path,
                f"must start with the bundle's namePrefix {shown(self._terms.name_prefix)}.",
            )
        if first := self._claims.get(name):
            self._report("duplicate-name", path, f"{shown(name)} is already used at {first.pointer}. Rename one.")
        else:
            self._claims[name] = Claim(pointer(path), tool_name_at(self._document, path))

    def _schema(self, path: Path, received: Any) -> ToolSchema | None:
        if (schema := self._sound(*path)) is None:
            return None
        terms, at = self._terms, Place(self._document, path)
        assert_formats = terms.assert_formats and path[-1] == "inputSchema"
        admitted = admit_schema(schema, jsontext.encode(received), terms.limits, at, assert_formats=assert_formats)
        if isinstance(admitted, ToolSchema):
            return admitted
        self._add_new(admitted)
        return None

    def _header_params(self, path: Path) -> tuple[header_params.HeaderParam, ...]:
        schema = self._sound(*path)
        if schema is None or header_params.KEYWORD.encode() not in jsontext.encode(schema):
            return ()
        params, findings = header_params.header_params(schema, Place(self._document, path))
        self._add(findings)
        return params

    def _sound(self, *path: str | int) -> Any:
        """The value at a path, or None if it is absent, or it or what holds it breaks the contract."""
        value = value_at(self._document, path)
        if self._faulty and any(path[:length] in self._faulty for length in range(len(path) + 1)):
            return None
        return value

    def _report(self, rule: str, path: Path, problem: str) -> None:
        self._add([Place(self._document).error(rule, path, problem)])

    def _add_new(self, findings: Iterable[Finding]) -> None:
        self._add(found for found in findings if found.pointer not in self._faulty_pointers)

    def _add(self, findings: Iterable[Finding]) -> None:
        for found in findings:
            if len(self._findings) == MAX_FAULTS:
                raise _TooManyFaults
            self._findings.append(found)


def _contract_faults(document: Any) -> Iterator[tuple[Path, Breach]]:
    """Tool by tool, because the validator builds every error of a value before it gives the first."""
    if MANIFEST.accepts(document):
        return
    faulty = {}
    if isinstance(tools := value_at(document, ("tools",)), list):
        faulty = {index: tool for index, tool in enumerate(tools) if not TOOL.accepts(tool)}
        document = {**document, "tools": [tool for index, tool in enumerate(tools) if index not in faulty]}
    yield from ((each.fault.path, each) for each in MANIFEST.breaches(document))
    for index, tool in faulty.items():
        yield from ((("tools", index, *each.fault.path), each) for each in TOOL.breaches(_clipped(tool)))


def _clipped(value: Any) -> Any:
    """With each list cut where it is too long already."""
    if isinstance(value, dict):
        return {key: member if key in SCHEMA_FIELDS else _clipped(member) for key, member in value.items()}
    return [_clipped(item) for item in value[: _LONGEST_LIST + 1]] if isinstance(value, list) else value


def empty(items: list[Any]) -> None:
    """One by one, because no other thread runs while a whole list is freed."""
    while items:
        items.pop()


def _is_of_wider_rule(breach: Breach) -> bool:
    """Whether the rule is named around the field, as one that has been staged is, and not on it."""
    return breach.rule is not None and RULE not in violated_schema(breach.fault)


def _problem_of(breach: Breach) -> str:
    return explained(breach.fault, breach.description if _is_of_wider_rule(breach) else None)


def _rule_of(breach: Breach) -> str:
    if _is_of_wider_rule(breach):
        return str(breach.rule)
    fault, schema = breach.fault, violated_schema(breach.fault)
    # A constant has one remedy, whether it is absent or different.
    general = None if "const" in schema and "x-rule" in schema else _RULES_BY_KEYWORD.get(fault.keyword)
    return general or str(schema.get("x-rule", "invalid-value"))
