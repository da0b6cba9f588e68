"""Lays an operation's parameters and its body out as the flat arguments of a tool."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from bundlegate.jsontext import shown
from bundlegate.schemas.walking import Schema
from bundlegate.sources.openapi.bindings import Body, Field
from bundlegate.sources.openapi.conversion import Converter, Piece, with_notes
from bundlegate.sources.openapi.media import RequestBody
from bundlegate.sources.openapi.nodes import LeftOutError, Node
from bundlegate.sources.openapi.outlines import Members, Outlines
from bundlegate.sources.openapi.parameters import Parameter, writing_of

_FILE = "The file's content in Base64. To give its type and name too: data:image/png;name=a.png;base64,CONTENT"
_MAX_DEPENDENCIES = 200
_ITSELF = frozenset([""])


@dataclass(slots=True, eq=False)
class Argument:
    schema: Any
    node: Node
    is_required: bool


@dataclass(slots=True, eq=False)
class Layout:
    """One operation's arguments. Its methods raise LeftOutError."""

    converter: Converter
    outlines: Outlines
    piece: Piece = field(default_factory=Piece)
    arguments: dict[str, Argument] = field(default_factory=dict)
    together: list[str] = field(default_factory=list)
    """What an optional body requires once it is sent."""
    in_body: list[str] = field(default_factory=list)
    others: Any = False
    """The schema of further arguments, which go into the body."""

    def add_body(self, given: RequestBody) -> Body:
        """Before the parameters, which give way to its names."""
        is_form = given.kind in ("form", "multipart")
        fields = {}
        if given.parameters:
            for each in given.parameters:
                fields[each.name] = self._field(each.name, each, "body")
                if self.outlines.is_file(each.schema):
                    fields[each.name] = replace(fields[each.name], is_file=True, media_type="*/*")
                    schema = self._file(each.schema)
                else:
                    schema = with_notes(self.converter.converted(each.schema, self.piece), each.notes)
                self.arguments[each.name] = Argument(schema, each.schema, each.is_required)
            return Body(given.kind, given.media_type, given.is_required, is_flat=True, fields=fields)
        members = self.outlines.members(given.schema) if is_form or given.kind == "json" else None
        if members and not given.is_required and members.required:
            too_many = len(members.required) * len(members.properties) > _MAX_DEPENDENCIES
            members = None if members.others or (too_many and not is_form) else members
        if is_form:
            declared = (pair for part in self.outlines.possible(given.schema) for pair in part.members("properties"))
            fields = {name: self._form_field(name, node, given) for name, node in declared}
            names = frozenset(fields)
            fields = {name: replace(each, taken=names) for name, each in fields.items()}
        if members:
            self._add_members(members, given, fields)
        else:
            schema, advice = self._whole(given, fields)
            if description := f"{given.node.text('description')}\n\n{advice}".strip():
                schema = with_notes(schema, {"description": description})
            self.arguments["body"] = Argument(schema, given.schema, given.is_required)
        return Body(given.kind, given.media_type, given.is_required, members is not None, fields)

    def _add_members(self, members: Members, given: RequestBody, fields: dict[str, Field]) -> None:
        # springdoc never marks a form as required, and a form with a required file is.
        is_certain = given.is_required or given.kind == "multipart"
        for name, nodes in members.properties.items():
            schema = self._file(nodes[0]) if name in fields and fields[name].is_file else self._all_of(nodes)
            is_required = is_certain and name in members.required
            self.arguments[name] = Argument(schema, nodes[0] if nodes else given.schema, is_required)
        self.in_body = list(members.properties)
        self.together = [] if is_certain else members.required
        if members.others:
            self.others = self.converter.converted(members.others, self.piece) or True

    def _all_of(self, nodes: list[Node]) -> Any:
        distinct = [node for index, node in enumerate(nodes) if all(node.value != each.value for each in nodes[:index])]
        schemas = [self.converter.converted(node, self.piece) for node in distinct]
        return {"allOf": schemas} if len(schemas) > 1 else schemas[0] if schemas else {}

    def _whole(self, given: RequestBody, fields: dict[str, Field]) -> tuple[Any, str]:
        """The schema of the argument `body`, and what a model must know to fill it."""
        types = self.outlines.types(given.schema)
        if given.kind == "bytes":
            return self._file(Node({})), _FILE
        schema = self.converter.converted(given.schema, self.piece)
        if given.kind == "lines" and given.schema.path[-1] == "itemSchema":
            return {"type": "array", "items": schema}, ""
        if given.kind == "text" and (not types or types & {"object", "array"}):
            described = {"contentSchema": schema} if schema and "uri-list" not in given.media_type else {}
            note = f"The body as text, in {given.media_type}."
            return {"type": "string", "contentMediaType": given.media_type, **described}, note
        if given.kind in ("form", "multipart"):
            if types and "object" not in types:
                raise LeftOutError(given.schema, f"its body is {given.media_type}, but its schema names no fields.")
            if files := [name for name, each in fields.items() if each.is_file]:
                return schema, f"{', '.join(files)}: {_FILE}"
        return schema, ""

    def _file(self, node: Node) -> Schema:
        parts = self.outlines.possible(node)
        description = next(filter(None, (part.text("description") for part in parts)), "")
        file = {"type": "string", "contentEncoding": "base64"}
        bounds = {
            key: part.get(key) for part in parts for key in ("minItems", "maxItems") if type(part.get(key)) is int
        }
        types = self.outlines.types(node)
        schema: Schema = {"type": "array", "items": file, **bounds} if "array" in types else file
        if "array" in types and "string" in types:
            schema = {"anyOf": [file, schema]}
        return schema | {"description": f"{description}\n\n{_FILE}".strip()}

    def _form_field(self, name: str, node: Node, given: RequestBody) -> Field:
        """Without a style, a property is written by its media type, and `*/*` leaves that to its value."""
        encoding = given.encoding.at(name)
        is_file = given.kind == "multipart" and self.outlines.is_file(node)
        writing: dict[str, Any]
        if not is_file and any(encoding.get(key) is not None for key in ("style", "explode", "allowReserved")):
            writing = writing_of(encoding, "formData")
        else:
            of_file = (part.text("contentMediaType") for part in self.outlines.of_items(node) if is_file)
            media_type = encoding.text("contentType") or next(filter(None, of_file), "*/*")
            writing = {"media_type": media_type if media_type.isascii() and media_type.isprintable() else "*/*"}
        return Field(name, name, "body", is_file=is_file, whole=self._whole_numbers(node), **writing)

    def add_parameters(self, parameters: list[Parameter], unsettable: set[tuple[str, str]]) -> list[Field]:
        """No member of an object can be sent under a place and a name in `unsettable`."""
        uses = Counter([*self.arguments, *(each.name for each in parameters)])
        in_body, self.arguments, fields = self.arguments, {}, []
        for each in parameters:
            argument = each.name if uses[each.name] == 1 else f"{each.name}__{each.place}"
            if argument in self.arguments or argument in in_body:
                raise LeftOutError(each.node, f"two of its arguments would be called {shown(argument)}.")
            made = self._field(argument, each, each.place)
            is_spread = each.place in ("query", "cookie") and made.explode and made.style != "deepObject"
            members = self.outlines.members(each.schema) if is_spread and not made.media_type else None
            if each.place == "querystring" or (is_spread and self._may_be_object(each.schema)):
                place = each.place.removesuffix("string")
                names = {other.name for other in parameters if other.place == place and other is not each}
                names -= set(members.properties if members else ())
                made = replace(made, taken=frozenset(names | {name for at, name in unsettable if at == place}))
            schema = self._closed(members) if members else self.converter.converted(each.schema, self.piece)
            self.arguments[argument] = Argument(with_notes(schema, each.notes), each.schema, each.is_required)
            fields.append(made)
        self.arguments |= in_body
        return fields

    def _may_be_object(self, node: Node) -> bool:
        return "object" in (types := self.outlines.types(node)) or not types

    def _closed(self, members: Members) -> Schema:
        """Each member is sent as a parameter, so one that is not declared would add a parameter."""
        others = members.others and (self.converter.converted(members.others, self.piece) or True)
        properties = {name: self._all_of(nodes) for name, nodes in members.properties.items()}
        required = {"required": members.required} if members.required else {}
        return {"type": "object", "properties": properties, **required, "additionalProperties": others or False}

    def _field(self, argument: str, parameter: Parameter, place: str) -> Field:
        return Field(argument, parameter.name, place, whole=self._whole_numbers(parameter.schema), **parameter.writing)

    def _whole_numbers(self, node: Node) -> frozenset[str]:
        if node.get("type") in ("string", "boolean", "number"):
            return frozenset()
        if self.outlines.is_whole(node):
            return _ITSELF
        members = (pair for part in self.outlines.possible(node) for pair in part.members("properties"))
        return frozenset(name for name, member in members if self.outlines.is_whole(member))

    def schema(self, hidden: set[str]) -> Schema:
        shown_ones = {name: each for name, each in self.arguments.items() if name not in hidden}
        required = [name for name, each in shown_ones.items() if each.is_required]
        together = [name for name in self.together if name not in hidden]
        schema: Schema = {"type": "object", "properties": {name: each.schema for name, each in shown_ones.items()}}
        if together and not hidden.isdisjoint(self.in_body):  # the body is always sent
            required += together
        elif together:
            needs = {name: [other for other in together if other != name] for name in self.in_body}
            if needs := {name: names for name, names in needs.items() if names}:
                schema["dependentRequired"] = needs
        return schema | ({"required": required} if required else {}) | {"additionalProperties": self.others}
