"""All-or-nothing admission: a manifest's bytes become a bundle, or a list of every fault."""

import hashlib
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from bundlegate import jsontext
from bundlegate.admission.projection import SCHEMA_FIELDS, public_entry
from bundlegate.admission.reading import Unreadable, read_manifest
from bundlegate.admission.translation import Translation
from bundlegate.catalog.tools import Bundle, Claim, Tool
from bundlegate.findings import Finding, Place, tool_name_at
from bundlegate.jsontext import Path, pointer, shown, value_at
from bundlegate.schemas import header_params
from bundlegate.schemas.contract import Model, Shape, explained, violated_schema
from bundlegate.schemas.faults import Fault
from bundlegate.schemas.validation import ToolSchema, admit_schema
from bundlegate_contract import manifest_schema
from bundlegate_contract.config_schema import BundleConfig, Limits

MANIFEST = Shape(manifest_schema.Manifest, "manifest")
TOOL = Shape(manifest_schema.Tool, "manifest", in_defs=True)
_RULES_BY_KEYWORD = {"required": "missing-field", "type": "wrong-type"}


@dataclass(frozen=True, slots=True)
class Terms:
    """What a deployment asks of a manifest. The defaults ask only what every deployment does."""

    bundle_id: str | None = None
    name_prefix: str = ""
    limits: Limits = Limits()  # noqa: RUF009 - frozen
    assert_formats: bool = False

    @classmethod
    def of(cls, bundle: BundleConfig, limits: Limits) -> "Terms":
        return cls(bundle.id, bundle.name_prefix, limits, bundle.assert_formats)


@dataclass(frozen=True, slots=True)
class Refusal:
    findings: tuple[Finding, ...]
    revision: str | None = None


def admit(translation: Translation, terms: Terms) -> Bundle | Refusal:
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

    def judge(self, tool_texts: list[bytes]) -> Bundle | Refusal:
        for fault in MANIFEST.faults(self._document):
            if fault.path not in self._faulty:
                self._faulty.add(fault.path)
                self._faulty_pointers.add(pointer(fault.path))
                self._report(_rule_of(fault), fault.path, explained(fault))
        bundle_id = self._sound("bundleId")
        if bundle_id and self._terms.bundle_id not in (None, bundle_id):
            problem = (
                f"is {shown(bundle_id)}, but the gateway's configuration has {shown(self._terms.bundle_id or '')}."
            )
            self._report("bundle-id-mismatch", ("bundleId",), problem + " Make them equal.")
        translation = self._translation
        self._findings += [
            found
            for found in translation.findings
            if found.severity == "error" and found.pointer not in self._faulty_pointers
        ]
        tools = [self._tool(index, tool_text) for index, tool_text in enumerate(tool_texts)]
        manifest = None if self._findings else self._built(MANIFEST, self._document, ())
        if tool_texts:
            _empty(self._document["tools"])
        if manifest is None:
            _empty(tools)
            return Refusal(tuple(self._findings), self._sound("revision"))
        _empty(manifest.tools)
        return Bundle(
            id=manifest.bundle_id,
            revision=manifest.revision,
            digest=hashlib.sha256(translation.received).hexdigest(),
            received=translation.received,
            text=translation.manifest,
            tools=tuple(tool for tool in tools if tool),
            claims=self._claims,
            findings=translation.findings,
        )

    def _tool(self, index: int, text: bytes) -> Tool | None:
        """Checks a tool, and returns it if it is enabled and the manifest has no fault so far."""
        at = ("tools", index)
        entry = self._document["tools"][index]
        if not isinstance(entry, dict):
            return None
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
        if model is None or not model.meta.enabled:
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
        self._findings += [found for found in admitted if found.pointer not in self._faulty_pointers]
        return None

    def _header_params(self, path: Path) -> tuple[header_params.HeaderParam, ...]:
        schema = self._sound(*path)
        if schema is None or header_params.KEYWORD.encode() not in jsontext.encode(schema):
            return ()
        params, findings = header_params.header_params(schema, Place(self._document, path))
        self._findings += findings
        return params

    def _sound(self, *path: str | int) -> Any:
        """The value at a path, or None if it is absent, or it or what holds it breaks the contract."""
        value = value_at(self._document, path)
        if self._faulty and any(path[:length] in self._faulty for length in range(len(path) + 1)):
            return None
        return value

    def _report(self, rule: str, path: Path, problem: str) -> None:
        self._findings.append(Place(self._document).error(rule, path, problem))


def _empty(items: list[Any]) -> None:
    """One by one, because no other thread runs while a whole list is freed."""
    while items:
        items.pop()


def _rule_of(fault: Fault) -> str:
    schema = violated_schema(fault)
    # A constant has one remedy, whether it is absent or different.
    general = None if "const" in schema and "x-rule" in schema else _RULES_BY_KEYWORD.get(fault.keyword)
    return general or str(schema.get("x-rule", "invalid-value"))
