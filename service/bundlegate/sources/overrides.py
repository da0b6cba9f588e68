"""What a bundle's settings make of the names of a source that is no manifest."""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

from msgspec import Raw

from bundlegate import jsontext
from bundlegate.admission.selection import Selection, matches_nothing
from bundlegate.findings import Finding, Place
from bundlegate.schemas.compiling import Manner
from bundlegate.schemas.validation import ToolSchema, admit_schema
from bundlegate_contract.config_schema import BundleConfig, Limits, Override

_NONE = Override()


class Naming:
    """For one pass over a source's tools."""

    def __init__(self, bundle: BundleConfig) -> None:
        self._prefix = bundle.name_prefix
        self._overrides = bundle.overrides
        self._selection = Selection(bundle.include, bundle.exclude, bundle.name_prefix)
        self._unused = dict.fromkeys(name for name in bundle.overrides if name != "*")
        self._shared = bundle.overrides.get("*", _NONE).fixed_arguments
        self._tool_names: list[str] = []
        self.not_included: list[str] = []

    def published(
        self, names: Sequence[str], tags: Iterable[str] = (), *, by_default: bool = True, is_tool: bool = True
    ) -> tuple[str, Override] | None:
        """A tool's public name and its override, unless it is not to be published. Its own name is the first."""
        keys = [key for key in (*names, self._prefix + names[0]) if is_tool and key in self._overrides and key != "*"]
        for key in keys:
            self._unused.pop(key, None)
        override = self._overrides[keys[0]] if keys else _NONE
        name = override.name.removeprefix(self._prefix) if override.name else names[0]
        if is_tool:
            self._tool_names += (*names, name)
        if self._selection.takes([*names, name], tags, by_default=by_default):
            return self._prefix + name, override
        if is_tool:
            self.not_included.append(self._prefix + name)
        return None

    def shared_arguments(self, names: Container[str]) -> dict[str, Any]:
        """Of the fixedArguments under `*`, those that a tool takes."""
        return {name: value for name, value in self._shared.items() if name in names}

    def unmatched(self) -> Iterator[Finding]:
        yield from self._selection.unmatched(self._prefix)
        yield from (matches_nothing("overrides", name, "", self._tool_names) for name in self._unused)


class UnfitError(Exception):
    """The message says why a tool cannot take its fixedArguments."""


def fitted_arguments(schema_text: bytes, values: dict[str, Any], limits: Limits) -> dict[str, Raw]:
    """The JSON of each. A variable holds only text, so a string is read as what the schema wants."""
    depth = limits.max_json_depth
    try:
        schema = admit_schema(jsontext.decode(schema_text, depth), schema_text, limits, Place())
        fitted = jsontext.decode(jsontext.encode(values), depth)
    except jsontext.JsonError as error:
        raise UnfitError(f"its fixedArguments cannot be checked: {error}.") from None
    if isinstance(schema, ToolSchema):
        faults, fitted = schema.validator.judge(fitted, Manner(drops_nulls=True, reads_strings=True))
        for fault in faults:
            raise UnfitError(f"in its fixedArguments, {jsontext.dotted(fault.path)} {fault.problem}.")
    return {name: Raw(jsontext.encode(fitted.get(name))) for name in values}
