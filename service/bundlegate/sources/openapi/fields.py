"""Decides how each parameter, and each property of a form, is written."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from bundlegate.sources.openapi import keywords
from bundlegate.sources.openapi.bindings import Field
from bundlegate.sources.openapi.frameworks import Habits
from bundlegate.sources.openapi.media import RequestBody
from bundlegate.sources.openapi.nodes import Node
from bundlegate.sources.openapi.outlines import Outlines
from bundlegate.sources.openapi.parameters import Parameter, writing_of

_ITSELF = frozenset([""])


@dataclass(slots=True, eq=False)
class FieldMaker:
    """Its methods raise LeftOutError."""

    outlines: Outlines
    habits: Habits

    def of_parameter(self, argument: str, parameter: Parameter) -> Field:
        place, schema = parameter.place, parameter.schema
        field = Field(argument, parameter.name, place, whole=self._whole_numbers(schema), **parameter.writing)
        if place == "formData" and self.outlines.is_file(schema):
            return replace(field, is_file=True, media_type="*/*")
        if place == "cookie" and self.habits.reads_cookies_as_sent:
            return replace(field, style="cookie")
        if place == "path" and self.habits.decodes_slashes:
            return replace(field, refuses_slash=not self._is_a_path(parameter))
        if place == "querystring":
            return replace(field, members=self._of_properties(schema, parameter.encoding, is_multipart=False))
        return field

    def _is_a_path(self, parameter: Parameter) -> bool:
        """A document shows `{name:path}` just as it shows `{name}`."""
        holders = parameter.node, *self.outlines.possible(parameter.schema)
        return parameter.name.lower().endswith("path") or any(
            holder.flag("allowReserved")
            or "/" in holder.text("pattern").replace("^/", "")
            or any("/" in str(each) for each in (*keywords.examples_of(holder), *holder.texts("enum")))
            for holder in holders
        )

    def of_form(self, body: RequestBody) -> dict[str, Field]:
        return self._of_properties(body.schema, body.encoding, is_multipart=body.kind == "multipart")

    def _of_properties(self, schema: Node, encodings: Node, *, is_multipart: bool) -> dict[str, Field]:
        declared = dict(pair for part in self.outlines.possible(schema) for pair in part.members("properties"))
        return {
            name: self._of_property(name, node, encodings.at(name), is_multipart=is_multipart)
            for name, node in declared.items()
        }

    def _of_property(self, name: str, node: Node, encoding: Node, *, is_multipart: bool) -> Field:
        """Without a style, a property is written by its media type, and `*/*` leaves that to its value."""
        is_file = is_multipart and self.outlines.is_file(node)
        writing: dict[str, Any]
        if not is_file and any(encoding.get(key) is not None for key in ("style", "explode", "allowReserved")):
            writing = writing_of(encoding, "formData")
        else:
            default = "*/*"
            if is_file:
                parts = self.outlines.of_items(node)
                default = next(filter(None, (part.text("contentMediaType") for part in parts)), default)
            elif is_multipart and self.habits.is_spring and self._is_typed(node):
                default = "application/json"
            media_type = encoding.text("contentType") or default
            writing = {"media_type": media_type if media_type.isascii() and media_type.isprintable() else "*/*"}
        return Field(name, name, "formData", is_file=is_file, whole=self._whole_numbers(node), **writing)

    def _is_typed(self, node: Node) -> bool:
        """Spring refuses a number in a part without a type, and reads a list of objects from one part.

        Text, and a list of plain values, may as well be `@RequestParam`, which reads no JSON.
        """
        types = self.outlines.types(node) - {"null"}
        is_number = bool(types) and types <= {"integer", "number", "boolean"}
        return is_number or any(part.get("properties") for part in self.outlines.of_items(node))

    def _whole_numbers(self, node: Node) -> frozenset[str]:
        if node.get("type") in ("string", "boolean", "number"):
            return frozenset()
        if self.outlines.is_whole(node):
            return _ITSELF
        members = (pair for part in self.outlines.possible(node) for pair in part.members("properties"))
        return frozenset(name for name, member in members if self.outlines.is_whole(member))
