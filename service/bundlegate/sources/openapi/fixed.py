"""The arguments that the configuration gives."""

from typing import Any

import msgspec

from bundlegate.core import jsontext
from bundlegate.sources.openapi.arguments import Layout
from bundlegate.sources.openapi.assembly import assembled
from bundlegate.sources.openapi.nodes import LeftOutError, Node
from bundlegate.sources.overrides import UnfitError, fitted_arguments
from bundlegate_contract.config_schema import BundleConfig, Limits, Override


class FixedArguments:
    def __init__(self, bundle: BundleConfig, limits: Limits) -> None:
        self._limits = limits
        self._shared = bundle.overrides.get("*", Override()).fixed_arguments
        self.unused_shared = set(self._shared)
        """Those under `*` that no tool has taken."""

    def wanted(self, override: Override) -> dict[str, Any]:
        return self._shared | override.fixed_arguments

    def of(self, layout: Layout, override: Override, at: Node) -> dict[str, msgspec.Raw]:
        """A fixed `id` fills `id__path` too, so no new clash sets it free. Raises LeftOutError."""
        wanted, names = self.wanted(override), {field.argument: field.name for field in layout.parameters}
        keys = {argument: argument if argument in wanted else names.get(argument) for argument in layout.arguments}
        values = {argument: wanted[key] for argument, key in keys.items() if key in wanted}
        self.unused_shared -= set(keys.values())
        for name in override.fixed_arguments.keys() - keys.values():
            if not layout.in_body.others:
                raise LeftOutError(at, f"overrides fixes {jsontext.shown(name)}, which is none of its arguments.")
            values[name] = override.fixed_arguments[name]
        if self._shared and layout.in_body.whole and "body" not in values:
            self._check_body(layout.in_body.whole, layout)
        return self._checked(values, layout, at) if values else {}

    def _check_body(self, schema: Node, layout: Layout) -> None:
        outlines = layout.outlines
        names = outlines.declared(outlines.possible(schema)) - outlines.marked(schema, "readOnly")
        for name in sorted(names.intersection(self._shared)):
            problem = f'overrides fixes {jsontext.shown(name)} under "*", but a caller could set it inside `body`.'
            raise LeftOutError(schema, f"{problem} Fix it for the other tools one by one, or exclude this one.")

    def _checked(self, values: dict[str, Any], layout: Layout, at: Node) -> dict[str, msgspec.Raw]:
        properties = {name: each.schema for name, each in layout.arguments.items() if name in values}
        text = assembled({"type": "object", "properties": properties}, layout.piece, layout.converter)[0]
        try:
            return fitted_arguments(text, values, self._limits)
        except UnfitError as error:
            raise LeftOutError(at, str(error)) from None
