"""What is served: admitted tools, their bundles, and the immutable snapshot of them all."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from msgspec import Struct

from bundlegate.catalog.policy import Placement
from bundlegate.jsontext import json_array
from bundlegate.schemas.header_params import HeaderParam
from bundlegate.schemas.validation import ToolSchema


# A tool's records have gc=False, since a collection over thousands would pause requests. None may be part of a cycle.
class Tool(Struct, frozen=True, eq=False, gc=False):
    name: str
    aliases: tuple[str, ...]
    bundle_id: str
    version: str
    url: str
    timeout_millis: int | None
    read_only: bool
    listed: bool
    public: bytes
    """The tool's entry in tools/list."""
    arguments: ToolSchema
    output: ToolSchema | None
    header_params: tuple[HeaderParam, ...]
    placement: Placement


class Claim(Struct, frozen=True, gc=False):
    """Where a manifest uses a name."""

    pointer: str
    tool: str | None
    view: str | None = None
    """The path of the view in which this is a portable name."""


@dataclass(frozen=True, slots=True, eq=False)
class Bundle:
    """A manifest that passed admission."""

    id: str
    revision: str | None
    digest: str
    text: bytes = field(repr=False)
    tools: tuple[Tool, ...] = field(repr=False)
    """The enabled tools."""
    claims: Mapping[str, Claim] = field(repr=False)
    """Every name and alias, also of disabled tools. A portable name follows its view's path and a space."""


@dataclass(frozen=True, slots=True, eq=False)
class Catalog:
    bundles: tuple[Bundle, ...]
    tools: Mapping[str, Tool] = field(repr=False)
    """By every name that can be called."""
    listing: bytes = field(repr=False)
    """The JSON array of tools/list."""

    @classmethod
    def of(cls, bundles: Iterable[Bundle]) -> "Catalog":
        bundles = tuple(bundles)
        tools = [tool for bundle in bundles for tool in bundle.tools]
        by_name = {name: tool for tool in tools for name in (tool.name, *tool.aliases)}
        return cls(bundles, by_name, json_array([tool.public for tool in tools if tool.listed]))
