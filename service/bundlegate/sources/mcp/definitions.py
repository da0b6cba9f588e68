"""Turns a server's lists into a manifest, and into the prompts and resources beside it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any

import msgspec

from bundlegate.catalog.admission.bundles import LEFT_OUT
from bundlegate.catalog.admission.tokens import leaked_tokens
from bundlegate.catalog.admission.translation import SourceDetails, Translation
from bundlegate.catalog.matches import Matches, matches_all, may_match_unknown
from bundlegate.catalog.tools import Kind, Origin, Server, Tool
from bundlegate.core import jsontext
from bundlegate.core.credential_text import redacted
from bundlegate.core.findings import Finding, Place, finding
from bundlegate.core.jsontext import MEMBERS, shown
from bundlegate.protocol.capabilities import APPS_EXTENSION, TASKS_EXTENSION
from bundlegate.protocol.nulls import without_nulls
from bundlegate.schemas.compiling import Validator
from bundlegate.schemas.contract import Shape
from bundlegate.schemas.fixed_properties import remove_fixed
from bundlegate.schemas.header_params import HeaderParam, header_params
from bundlegate.sources.mcp import schema_slips
from bundlegate.sources.overrides import Naming, UnfitError, fitted_arguments, meta_of
from bundlegate.sources.unread_lists import unread_finding, unread_in
from bundlegate_contract import mcp_server_schema as listed
from bundlegate_contract.config_schema import BundleConfig, Limits, Override

_SHAPES: dict[str, tuple[Kind, Shape[Any]]] = {
    "tools": ("tool", Shape(listed.ListedTool, "mcp-server", in_defs=True)),
    "prompts": ("prompt", Shape(listed.ListedPrompt, "mcp-server", in_defs=True)),
    "resources": ("resource", Shape(listed.ListedResource, "mcp-server", in_defs=True)),
    "resourceTemplates": ("template", Shape(listed.ListedTemplate, "mcp-server", in_defs=True)),
}
_HELLO = Shape(listed.ServerHello, "mcp-server", in_defs=True)
_IN_MANIFEST = ("title", "inputSchema", "outputSchema", "annotations", "icons")
_LEGAL_NAME = re.compile(r"(?!(.*/)?\.{0,2}(/|$))[A-Za-z0-9_./-]+")
_MAX_NAME_LENGTH = 128
"""MCP's own limit. It applies before the bundle's prefix is added."""
_MAX_INSTRUCTIONS = 64 * 1024
_items = msgspec.json.Decoder(list[msgspec.Raw] | None)


class Binding(msgspec.Struct, frozen=True, gc=False):
    name: str
    """The name that the server knows, without the bundle's prefix or a new name from `overrides`."""
    fixed: Mapping[str, Any] = {}
    header_params: tuple[HeaderParam, ...] = ()
    reserved: frozenset[str] = frozenset()
    """The arguments that no caller may give. A server may take one although the tool's `properties` lack it."""


class _LeftOutError(Exception):
    pass


def translate(text: bytes, bundle: BundleConfig, limits: Limits) -> Translation:
    try:
        parts = jsontext.decode_with(MEMBERS, text, limits.max_json_depth)
        hello = jsontext.decode(bytes(parts.get("hello", b"null")), limits.max_json_depth)
        lists = {key: jsontext.decode_with(_items, bytes(parts.get(key, b"null")), 8) or [] for key in _SHAPES}
        unread = unread_in(parts)
        if problems := _HELLO.problems(hello):
            raise jsontext.JsonError(problems)
    except jsontext.JsonError as error:
        found = finding("invalid-json", "", None, f"The server's lists cannot be read: {error}.")
        return Translation(text, b"", {}, (found,), details=SourceDetails({}, {}))
    return _Translator(bundle, limits, hello).translation(text, lists, unread)


def _names_in(lists: dict[str, list[msgspec.Raw]], limits: Limits) -> Iterator[str]:
    for raw in chain(*lists.values()):
        with suppress(jsontext.JsonError):
            if isinstance(
                name := jsontext.value_at(jsontext.decode(bytes(raw), limits.max_json_depth), ("name",)), str
            ):
                yield name


@cache
def _any_arguments() -> Validator:
    return Validator({})


def _remove_hidden_arguments(schema: dict[str, Any], override: Override) -> list[str]:
    properties = found if isinstance(found := schema.get("properties"), dict) else {}
    hidden = [name for name in properties if name in override.hidden_arguments]
    for name in hidden:
        if isinstance(required := schema.get("required"), list) and name in required:
            raise _LeftOutError(f"overrides hides {shown(name)}, which it needs. Use fixedArguments for that.")
    if hidden:
        remove_fixed(schema, hidden)
    return hidden


class _Translator:
    def __init__(self, bundle: BundleConfig, limits: Limits, hello: dict[str, Any]) -> None:
        self._bundle = bundle
        self._limits = limits
        self._hello = hello
        self._version = str(jsontext.value_at(hello, ("serverInfo", "version")) or "").strip()[:100] or "unversioned"
        self._naming = Naming(bundle)
        self._fixed_for_all = frozenset(bundle.overrides.get("*", Override()).fixed_arguments)
        self._findings: list[Finding] = []
        self._entries: dict[str, list[msgspec.Raw]] = {key: [] for key in _SHAPES}
        self._bindings: dict[str, Binding] = {}
        self._origins: dict[str, Origin] = {}
        self._definitions: dict[str, bytes] = {}
        self._prompts_and_resources: dict[tuple[str, str], Tool] = {}
        self._app_uris: dict[str, str] = {}
        """For each ui:// resource of MCP Apps, the tool that names it as its user interface."""
        self._app_tools: dict[str, str | None] = {}
        self._app_only: set[str] = set()
        self._withheld: dict[Kind, set[str]] = {"resource": set(), "template": set()}
        self._left_out = 0

    def translation(self, received: bytes, lists: dict[str, list[msgspec.Raw]], unread: dict[str, str]) -> Translation:
        self._naming.selection.note_own_names(_names_in(lists, self._limits))
        for key, entries in lists.items():
            for index, raw in enumerate(entries):
                self._add_entry(key, f"/{key}/{index}", bytes(raw))
        for uri, name in self._app_uris.items():  # MCP Apps lets a server leave these out of its list.
            if ("resource", uri) not in self._prompts_and_resources:
                self._prompts_and_resources["resource", uri] = self._as_tool("resource", name, name, uri, b"")
        others = {key: entries for key, entries in self._entries.items() if entries or key == "tools"}
        manifest = jsontext.encode({"bundleId": self._bundle.id, "revision": self._version, **others})
        server = self._server(unread)
        details = SourceDetails(
            self._origins,
            {},
            not_included=tuple(self._naming.not_included),
            left_out=self._left_out,
            definitions=self._definitions,
            server=server,
            matches=self._naming.selection.matches(),
        )
        findings = (*self._findings, *self._naming.unmatched())
        return Translation(received, manifest, self._bindings, findings, details=details)

    def _server(self, unread: dict[str, str]) -> Server:
        is_incomplete = not unread.keys().isdisjoint(["resources", "resourceTemplates"])
        matches = self._naming.selection.matches()
        is_blind = is_incomplete and self._may_exclude_unknown_names(matches)
        for member, reason in unread.items():
            consequence = "None of them is served."
            if is_blind and member.startswith("resource"):
                consequence += " Since include or exclude may be meant for one of them, only listed URIs can be read."
            self._findings.append(unread_finding(member, reason, consequence))
        offers = self._prompts_and_resources.values()
        return Server(
            abilities=frozenset(self._capabilities()),
            instructions=redacted((self._hello.get("instructions") or "")[:_MAX_INSTRUCTIONS]),
            offers=tuple(each for each in offers if not (is_blind and each.reaches_unlisted)),
            withheld=frozenset(self._withheld["resource"]),
            withheld_templates=frozenset(self._withheld["template"]),
            is_incomplete=is_incomplete,
            follows_links=not (is_blind or self._bundle.pinned_file),
            exclude=tuple(self._bundle.exclude),
            name_prefix=self._bundle.name_prefix,
            app_tools=self._app_tools if self._has_apps else {},
            app_only=frozenset(self._app_only),
        )

    def _may_exclude_unknown_names(self, matches: Matches) -> bool:
        include = self._bundle.include
        if include is not None and not any(matches_all(each, "") for each in include):
            return True
        return any(
            may_match_unknown(each.text, "", is_matched=each not in matches.unmatched)
            for each in matches.settings
            if each.key == "exclude"
        )

    @property
    def _has_apps(self) -> bool:
        is_declared = jsontext.value_at(self._hello, ("capabilities", "extensions", APPS_EXTENSION)) is not None
        return is_declared or bool(self._app_uris or self._app_only)

    def _capabilities(self) -> Iterator[str]:
        capabilities = self._hello["capabilities"]
        yield from (
            key for key in ("prompts", "resources", "completions", "logging") if capabilities.get(key) is not None
        )
        if jsontext.value_at(capabilities, ("resources", "subscribe")) is True:
            yield from ("subscribe", "logging")  # A log message tells a client that its subscription is lost.
        if self._has_apps:
            yield "apps"

    def _add_entry(self, key: str, pointer: str, text: bytes) -> None:
        (kind, shape), name, uri = _SHAPES[key], None, None
        try:
            entry = jsontext.decode(text, self._limits.max_json_depth, outer_depth=2)
            name = server_name if isinstance(server_name := jsontext.value_at(entry, ("name",)), str) else None
            uri = jsontext.value_at(entry, ("uriTemplate" if kind == "template" else "uri",))
            published = None if name is None else self._naming.published([name], is_tool=kind == "tool")
            if isinstance(arguments := jsontext.value_at(entry, ("inputSchema", "properties")), dict):
                self._naming.selection.note_arguments(published[0] if published else None, arguments)
            if name is not None and kind == "tool":
                self._app_tools.setdefault(name, None)
            if name is not None and published is None:
                if kind in self._withheld and isinstance(uri, str):
                    self._withheld[kind].add(uri)
                return
            if problems := shape.problems(entry):
                raise _LeftOutError(f"{problems}.")
            for found in leaked_tokens(entry, Place(whole="It")):
                raise _LeftOutError(found.message)
            assert published
            server_name, (name, override) = entry["name"], published
            definition = without_nulls(jsontext.verbatim(text))
            if kind == "tool":
                schema_slips.mend(definition, text)
                self._add_tool(definition, server_name, name, override, pointer)
            else:
                self._add_prompt_or_resource(key, kind, definition, name, "" if kind == "prompt" else uri)
        except (_LeftOutError, UnfitError, jsontext.JsonError) as error:
            self._left_out += kind == "tool"
            if kind in self._withheld and isinstance(uri, str) and (kind, uri) not in self._prompts_and_resources:
                # Otherwise a template would serve that URI, whatever scopes the resource's own name needs.
                self._withheld[kind].add(uri)
            subject = f"The {kind} {shown(name)}" if name else f"A {kind}"
            self._findings.append(finding(LEFT_OUT, pointer, name, f"{subject} is left out: {error}", "warning"))

    def _add_tool(
        self, definition: dict[str, Any], server_name: str, name: str, override: Override, pointer: str
    ) -> None:
        has_extension = jsontext.value_at(self._hello, ("capabilities", "extensions", TASKS_EXTENSION)) is not None
        if jsontext.value_at(definition, ("execution", "taskSupport")) == "required" and not has_extension:
            raise _LeftOutError(
                "it runs only as a task of 2025-11-25, and the gateway relays only the Tasks extension."
            )
        if len(name) > len(self._bundle.name_prefix) + _MAX_NAME_LENGTH or not _LEGAL_NAME.fullmatch(name):
            raise _LeftOutError(
                f"a name has 1 to {_MAX_NAME_LENGTH} of the characters A-Z a-z 0-9 _ . / -, with no empty, '.' or '..' "
                "segment between slashes. Give it one in overrides."
            )
        if name in self._bindings:
            raise _LeftOutError("another tool has that name.")
        mirrored = header_params(definition["inputSchema"], Place())[0]
        fixed = self._remove_fixed_arguments(definition, override)
        hidden = _remove_hidden_arguments(definition["inputSchema"], override)
        if override.select:
            definition.pop("outputSchema", None)
        definition["name"] = name
        if override.description:
            definition["description"] = override.description
        if override.annotations:
            hints = override.annotations.model_dump(by_alias=True, exclude_none=True)
            definition["annotations"] = definition.get("annotations", {}) | hints
        meta: dict[str, Any] = {
            "version": self._version,
            "bundlegate/operation": f"tools/call {server_name}",
            **meta_of(override),
        }
        if not self._note_app(definition, server_name, name):
            meta["listed"] = False
        tool = {"name": name, "description": definition.get("description", "").strip() or name}
        tool |= {field: definition[field] for field in _IN_MANIFEST if field in definition}
        self._entries["tools"].append(msgspec.Raw(jsontext.encode(tool | {"_meta": meta})))
        self._bindings[name], self._definitions[name] = (
            Binding(server_name, fixed, mirrored, self._fixed_for_all.union(fixed, hidden)),
            jsontext.encode(definition),
        )
        schemas = {f"/{field}": f"{pointer}/{field}" for field in ("inputSchema", "outputSchema")}
        self._origins[name] = Origin(pointer, schemas)

    def _note_app(self, definition: dict[str, Any], server_name: str, name: str) -> bool:
        """Records what MCP Apps says of a tool, and returns whether a model may see that tool."""
        for path in (("_meta", "ui", "resourceUri"), ("_meta", "ui/resourceUri")):
            if isinstance(uri := jsontext.value_at(definition, path), str) and uri.startswith("ui://"):
                self._app_uris.setdefault(uri, name)
        given = jsontext.value_at(definition, ("_meta", "ui", "visibility"))
        visibility = ["model", "app"] if given is None else given if isinstance(given, list) else [given]
        if "app" in visibility:
            self._app_tools[server_name] = name
        if "model" not in visibility:
            self._app_only.add(name)
        return "model" in visibility

    def _remove_fixed_arguments(self, definition: dict[str, Any], override: Override) -> dict[str, Any]:
        """Takes the arguments that `overrides` fixes out of the tool's schema, and returns their values."""
        schema = definition["inputSchema"]
        properties = found if isinstance(found := schema.get("properties"), dict) else {}
        values = self._naming.shared_arguments(properties) | override.fixed_arguments
        if not values:
            return {}
        for name in values.keys() - properties.keys():
            raise _LeftOutError(f"overrides fixes {shown(name)}, which is none of its arguments.")
        kept = {key: schema[key] for key in ("$schema", "$defs", "definitions", "properties") if key in schema}
        fixed = fitted_arguments(jsontext.encode(kept), values, self._limits)
        remove_fixed(schema, fixed)
        return fixed

    def _add_prompt_or_resource(self, key: str, kind: Kind, definition: dict[str, Any], name: str, uri: str) -> None:
        if (kind, uri or name) in self._prompts_and_resources:
            raise _LeftOutError(f"another {kind} has that {'URI' if uri else 'name'}.")
        server_name = definition["name"]
        text = jsontext.encode(definition | {"name": name} if kind == "prompt" else definition)
        self._entries[key].append(msgspec.Raw(text))
        self._prompts_and_resources[kind, uri or name] = self._as_tool(kind, server_name, name, uri, text)

    def _as_tool(self, kind: Kind, server_name: str, name: str, uri: str, public: bytes) -> Tool:
        """A prompt or a resource is described as a read-only tool, so that the same rules of access apply to it."""
        return Tool(
            name=name,
            aliases=(),
            bundle_id=self._bundle.id,
            version=self._version,
            binding=Binding(server_name),
            timeout_millis=None,
            read_only=True,
            listed=bool(public),
            public=public,
            arguments=_any_arguments(),
            output=None,
            header_params=(),
            kind=kind,
            uri=uri,
        )
