"""Turns an OpenAPI document into a manifest, with a binding for each tool."""

import re
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import msgspec

from bundlegate.catalog.admission.reading import too_large
from bundlegate.catalog.admission.translation import SourceDetails, Translation
from bundlegate.catalog.tools import Origin
from bundlegate.config.credentials import credentials_of
from bundlegate.core import jsontext
from bundlegate.core.credential_text import may_hold_token, recognised, redacted
from bundlegate.core.findings import Finding
from bundlegate.core.jsontext import shown
from bundlegate.schemas.walking import walk
from bundlegate.sources.openapi.addresses import Addresses
from bundlegate.sources.openapi.bindings import Binding
from bundlegate.sources.openapi.brevity import listed_entry
from bundlegate.sources.openapi.credentials import Credentials
from bundlegate.sources.openapi.generator_quirks import framework_of
from bundlegate.sources.openapi.nodes import FEWER, LeftOutError, Node
from bundlegate.sources.openapi.operations import Operation, operations_in
from bundlegate.sources.openapi.reading import UnreadableError, unpacked
from bundlegate.sources.openapi.references import Documents
from bundlegate.sources.openapi.tools import ToolMaker
from bundlegate.sources.overrides import Naming, meta_of
from bundlegate.sources.secrets import Secrets
from bundlegate_contract.config_schema import BundleConfig, Limits, Override

if TYPE_CHECKING:
    from bundlegate.sources.openapi.overlay_file import Overlay

_VERSIONS = re.compile(r"[23]|(2\.0|3\.[0-2])(\..*)?")
# The cost of admission follows the manifest's size. Kubernetes' document grows 4-fold, and 14-fold with outputSchemas.
_MAX_GROWTH = 16
_FEW_SUBTYPES = 10
"""If a document grows too large, the parents with more subtypes than this lose them first, and then all others."""
# Operations with the same name become create, create_1 and create_2 in springdoc and springfox, and Create, Create2 and
# Create3 in NSwag.
_NUMBER = re.compile(r"(?<=[^\d_])_?\d+$|_\d+$")
_PLAINLY_NUMBERED = re.compile(r".+_[1-9]\d?")


def translate(
    text: bytes, bundle: BundleConfig, limits: Limits, overlay: "Overlay | None" = None, *, names_itself: bool = False
) -> Translation:
    """With `names_itself`, the manifest takes its id from the document's title."""
    texts, max_subtypes = {"": text}, sys.maxsize
    try:
        if len(text) > limits.max_manifest_bytes:
            return Translation(text, b"", {}, (too_large(limits),), details=SourceDetails({}, texts))
        while True:
            # A translation changes the documents in place, so each attempt reads them again.
            documents = Documents(*unpacked(text, limits), limits)
            texts, documents.max_subtypes = documents.texts, max_subtypes
            try:
                return _translated(text, documents, bundle, limits, overlay, names_itself=names_itself)
            except UnreadableError as error:
                listed = max((count for count in documents.families.values() if count <= max_subtypes), default=0)
                if error.finding.rule != "manifest-too-large" or not listed:
                    raise
                max_subtypes = _FEW_SUBTYPES if listed > _FEW_SUBTYPES else 0
    except UnreadableError as error:
        return Translation(text, b"", {}, (error.finding,), details=SourceDetails({}, texts))


def _translated(
    text: bytes,
    documents: Documents,
    bundle: BundleConfig,
    limits: Limits,
    overlay: "Overlay | None",
    *,
    names_itself: bool,
) -> Translation:
    """Raises UnreadableError."""
    findings: list[Finding] = []
    traces = None
    # A text that is no document at all is reported as such, and not as a fault of the overlay.
    if overlay and type(documents.root.value) is dict:
        from bundlegate.sources.openapi.overlay_traces import Traces
        from bundlegate.sources.openapi.overlaying import apply_overlay

        findings = apply_overlay(overlay, documents, limits, traces := Traces())
    if errors := tuple(found for found in findings if found.severity == "error"):
        return Translation(text, b"", {}, errors, details=SourceDetails({}, documents.texts))
    _check_kind(documents.root)
    title = "-".join(re.findall(r"\w+", documents.root.at("info").text("title").lower()))[:100]
    translation = _Translator(documents, bundle, limits).translation(text, (names_itself and title) or bundle.id)
    findings += map(traces.traced, translation.findings) if traces else translation.findings
    return replace(translation, findings=tuple(findings))


def _check_kind(root: Node) -> None:
    version = root.get("openapi") or root.get("swagger")
    if version is None:
        if root.get("bundleId") is not None:
            hint = "It is a manifest, so give it as manifestUrl."
        elif root.value is None:
            hint = "It is empty."
        else:
            hint = "Give the address of the document itself, such as /v3/api-docs."
        raise UnreadableError(
            "not-openapi", f"is not OpenAPI: it has neither `openapi` nor `swagger` at its root. {hint}"
        )
    if not _VERSIONS.fullmatch(str(version)):
        problem = f"has the version {shown(str(version), 20)}. Swagger 2.0 and OpenAPI 3.0 to 3.2 are read."
        raise UnreadableError("not-openapi", problem)
    if type(root.get("paths")) is not dict:
        raise UnreadableError("not-openapi", "has no object `paths`, and so no operations. It may have been cut short.")


class _Translator:
    def __init__(self, documents: Documents, bundle: BundleConfig, limits: Limits) -> None:
        self._documents = documents
        self._limits = limits
        self._secrets = Secrets(credentials_of(bundle))
        self._findings: list[Finding] = []
        operations = operations_in(documents, bundle.name_prefix, self._findings)
        self._left_out = len(self._findings)
        self._naming = Naming(bundle)
        self._naming.selection.routes = set(map(str, operations))
        self._naming.selection.note_own_names(name for each in operations for name in _names_of(each))
        self._actuator: set[str] = set()
        self._others: list[Operation] = []
        """The operations that are not published."""
        self._shared = bundle.overrides.get("*", Override()).fixed_arguments.keys()
        addresses = Addresses(documents, bundle)
        self._published = self._chosen(operations, addresses)
        addresses.add_routes(operations)
        self._maker = ToolMaker(documents, bundle, limits, addresses, framework_of(documents.root, operations))
        self._remedy = f"{FEWER}, {'do without outputSchemas, ' * bundle.output_schemas}or raise the limit."
        version = documents.root.at("info").get("version")
        self._version = str(version).strip() if version is not None and not isinstance(version, dict | list) else ""
        self._tools: list[msgspec.Raw] = []
        self._bindings: dict[str, Binding] = {}
        self._origins: dict[str, Origin] = {}
        self._definitions: dict[str, bytes] = {}
        self._credentials = Credentials(documents)
        self._given_out: dict[str, str] = {}
        self._warned: set[str] = set()
        self._size = 0
        self._room = limits.max_manifest_bytes // 8 + _MAX_GROWTH * sum(map(len, documents.texts.values()))

    def _chosen(self, operations: list[Operation], addresses: Addresses) -> list[tuple[Operation, str, Override]]:
        chosen, families = [], _families(operations)
        for operation in operations:
            names = _names_of(operation)
            is_actuator = operation.is_actuator or "/actuator" in addresses.base_path(operation)
            by_default = operation.is_read and not is_actuator
            tags, family = operation.node.texts("tags"), families.get(operation.id, "")
            published = self._naming.published(
                names, tags, by_default=by_default, route=str(operation), family=family, is_actuator=is_actuator
            )
            if published:
                chosen.append((operation, *published))
                self._actuator.update(published[:1] if is_actuator else ())
            else:
                self._others.append(operation)
            if len(chosen) > (limit := self._limits.max_tools):
                problem = f"has over {limit} operations (limits.maxTools). {FEWER}, or raise the limit."
                raise UnreadableError("too-many-tools", problem)
        return chosen

    def translation(self, received: bytes, bundle_id: str) -> Translation:
        for operation, name, override in self._published:
            try:
                self._add(operation, name, override)
            except LeftOutError as error:
                self._left_out += 1
                self._findings.append(error.finding(str(operation), name))
        self._note_shared_arguments()
        findings = (*self._credentials.findings(), *self._findings, *self._naming.unmatched())
        revision = {"revision": self._version} if self._version else {}
        manifest = jsontext.encode({"bundleId": bundle_id, **revision, "tools": self._tools})
        documents = self._documents
        documents.budget.end()
        details = SourceDetails(
            self._origins,
            documents.texts,
            documents.follow,
            tuple(self._naming.not_included),
            self._left_out,
            definitions=self._definitions,
            management=frozenset(self._actuator),
            matches=self._naming.selection.matches(),
            credentials=self._given_out,
        )
        return Translation(received, manifest, self._bindings, findings, details=details)

    def _note_shared_arguments(self) -> None:
        """Notes which fixed arguments under `*` are in use, since one that no operation takes may have been renamed.

        Unpublished operations are read too, because an argument that only they take is still in use.
        """
        with suppress(UnreadableError):
            for operation in self._others:
                if self._maker.fixed.unused_shared:
                    self._documents.budget.add_tool()
                    with suppress(LeftOutError):
                        self._maker.translated(operation, operation.name, Override())
        self._naming.selection.note_arguments(None, self._shared - self._maker.fixed.unused_shared)

    def _add(self, operation: Operation, name: str, override: Override) -> None:
        if name in self._bindings:
            raise LeftOutError(operation.node, f"another operation has the name {name}. Change one in overrides.")
        translated = self._maker.translated(operation, name, override)
        meta = {"version": self._version or "unversioned", "bundlegate/operation": str(operation)}
        text = self._secrets.hidden_in_definitions(
            jsontext.encode({"name": name, **translated.tool, "_meta": meta | meta_of(override)})
        )
        if may_hold_token(text) and (without := _without_tokens(text)) != text:
            text = without
            problem = "A description or an example holds what looks like a token, which is not published. Revoke it."
            translated.warnings.append(operation.node.dropped(problem))
        self._count(text)
        self._documents.budget.add_tool()
        self._tools.append(msgspec.Raw(text))
        self._bindings[name], self._origins[name] = translated.binding, translated.origin
        parameters = {field.argument for field in translated.binding.parameters}
        self._definitions[name] = listed_entry(text, parameters, is_read=translated.tool["annotations"]["readOnlyHint"])
        self._credentials.note_parameters(name, operation, translated)
        is_read = operation.is_read or translated.tool["annotations"]["readOnlyHint"]
        if is_read and (credential := self._credentials.given_out_by(operation, translated)):
            self._given_out[name] = credential
        self._naming.selection.note_arguments(name, translated.fixed_keys)
        self._naming.selection.argument_names.update(translated.arguments)
        for warning in translated.warnings:
            if warning.pointer not in self._warned:
                self._warned.add(warning.pointer)
                self._findings.append(warning.model_copy(update={"tool": name}))

    def _count(self, text: bytes) -> None:
        """Each tool has its own copy of the schemas that it uses, so a small document can make a large manifest."""
        self._size += len(text)
        if self._size > (limit := self._limits.max_manifest_bytes):
            problem = f"becomes a manifest of over {limit} bytes (limits.maxManifestBytes). {self._remedy}"
            raise UnreadableError("manifest-too-large", problem)
        if self._size > self._room:
            problem = (
                f"grows over {_MAX_GROWTH}-fold as a manifest, and by an eighth of limits.maxManifestBytes besides."
            )
            raise UnreadableError("manifest-too-large", f"{problem} {self._remedy}")


def _names_of(operation: Operation) -> list[str]:
    return [operation.name, operation.stem, *filter(None, [operation.id])]


def _families(operations: list[Operation]) -> dict[str, str]:
    """Maps each operationId that a generator has numbered to the name without the number.

    With `create` and `create_1`, both map to `create`, because the next release may swap them.
    """
    stems = {operation.id: _NUMBER.sub("", operation.id) for operation in operations if operation.id}
    sizes = Counter(stems.values())
    return {
        id_: stem
        for id_, stem in stems.items()
        if _PLAINLY_NUMBERED.fullmatch(id_) or (sizes[stem] > 1 and stem in stems)
    }


def _without_tokens(text: bytes) -> bytes:
    """Removes tokens from descriptions and examples. Sample tokens are common, and admission would refuse the tool."""
    tool = jsontext.verbatim(text)
    holders: list[dict[str, Any]] = [tool]
    holders += [node for key in ("inputSchema", "outputSchema") for _, node in walk(tool.get(key, {}))]
    for holder in holders:
        for key in holder.keys() & {"title", "description"}:
            if recognised(holder[key]):
                holder[key] = redacted(holder[key])
        for key in holder.keys() & {"default", "examples"}:
            if recognised(jsontext.encode(holder[key]).decode()):
                del holder[key]
    return jsontext.encode(tool)
