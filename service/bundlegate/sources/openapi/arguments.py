"""Lays an operation's parameters and its body out as the flat arguments of a tool."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from bundlegate.core.jsontext import shown
from bundlegate.schemas.walking import Schema
from bundlegate.sources.openapi.bindings import METHOD_OVERRIDE, Body, Field
from bundlegate.sources.openapi.conversion import Converter, Piece, with_notes
from bundlegate.sources.openapi.fields import FieldMaker
from bundlegate.sources.openapi.media import RequestBody
from bundlegate.sources.openapi.nodes import LeftOutError, Node, distinct
from bundlegate.sources.openapi.outlines import Members, Outlines
from bundlegate.sources.openapi.parameters import Parameter
from bundlegate.sources.openapi.styles import read_as

_FILE = "The file's content in Base64. To give its type and name too: data:image/png;name=a.png;base64,CONTENT"
_MAX_DEPENDENCIES, _MAX_DEPENDENCIES_OF_A_FORM = 200, 10_000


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
    fields: FieldMaker
    piece: Piece = field(default_factory=Piece)
    arguments: dict[str, Argument] = field(default_factory=dict)
    parameters: list[Field] = field(default_factory=list)
    together: list[str] = field(default_factory=list)
    """What an optional body requires once it is sent."""
    in_body: list[str] = field(default_factory=list)
    others: Any = False
    """The schema of further arguments, which go into the body."""
    whole_body: Node | None = None
    """The schema of a body that is not flat."""

    def add_body(self, given: RequestBody) -> Body:
        """Before the parameters, which give way to its names."""
        if given.parameters:
            fields = {each.name: self._add_form_parameter(each) for each in given.parameters}
            return Body(given.kind, given.media_type, given.is_required, is_flat=True, fields=fields)
        is_form = given.kind in ("form", "multipart")
        members = self.outlines.members(given.schema) if is_form or given.kind == "json" else None
        if members and not given.is_required and members.required:
            limit = _MAX_DEPENDENCIES_OF_A_FORM if is_form else _MAX_DEPENDENCIES
            too_many = given.kind != "multipart" and len(members.required) * len(members.properties) > limit
            members = None if members.others or too_many else members
        fields = self.fields.of_form(given) if is_form else {}
        names = frozenset(fields)
        fields = {name: each if each.media_type else replace(each, taken=names) for name, each in fields.items()}
        if members:
            self._add_members(members, given, fields)
        else:
            schema, advice = self._whole(given, fields)
            if description := f"{given.node.text('description')}\n\n{advice}".strip():
                schema = with_notes(schema, {"description": description})
            self.arguments["body"] = Argument(schema, given.schema, given.is_required)
            self.whole_body = given.schema
        return Body(
            given.kind, given.media_type, given.is_required, members is not None, fields, given.media_type_of_list
        )

    def _add_form_parameter(self, parameter: Parameter) -> Field:
        made, node = self.fields.of_parameter(parameter.name, parameter), parameter.schema
        if made.is_file:
            schema = self._file(node)
        else:
            schema = with_notes(self.converter.converted(node, self.piece), parameter.notes)
        self.arguments[parameter.name] = Argument(schema, node, parameter.is_required)
        return made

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
        schemas = [self.converter.converted(node, self.piece) for node in distinct(nodes)]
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
        if "merge-patch" in given.media_type:
            return schema, f"An object is sent as {given.media_type}."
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

    def add_parameters(self, parameters: list[Parameter], guarded: frozenset[str]) -> None:
        """An object that is spread loses the members whose names are `guarded`."""
        beside = {
            place: frozenset(each.name for each in parameters if each.place == place) for place in ("query", "cookie")
        }
        uses = Counter([*self.arguments, *(each.name for each in parameters)])
        in_body, self.arguments = self.arguments, {}
        for each in parameters:
            argument = each.name if uses[each.name] == 1 else f"{each.name}__{each.place}"
            if argument in self.arguments or argument in in_body:
                raise LeftOutError(each.node, f"two of its arguments would be called {shown(argument)}.")
            made = self.fields.of_parameter(argument, each)
            members = self.outlines.members(each.schema) if each.is_spread else None
            if each.is_spread and self._may_be_object(each.schema):
                made = replace(
                    made, taken=beside[each.place], declared=frozenset(members.properties if members else ())
                )
            schema = self._closed(members, guarded) if members else self.converter.converted(each.schema, self.piece)
            self.arguments[argument] = Argument(with_notes(schema, each.notes), each.schema, each.is_required)
            self.parameters.append(made)
        self.arguments |= in_body

    def _may_be_object(self, node: Node) -> bool:
        return "object" in (types := self.outlines.types(node)) or not types

    def _closed(self, members: Members, guarded: frozenset[str]) -> Schema:
        """Each member is sent as a parameter, so one that is not declared would add a parameter."""
        others = members.others and (self.converter.converted(members.others, self.piece) or True)
        properties = {
            name: self._all_of(nodes) for name, nodes in members.properties.items() if read_as(name) not in guarded
        }
        names = [name for name in members.required if name in properties]
        required = {"required": names} if names else {}
        return {"type": "object", "properties": properties, **required, "additionalProperties": others or False}

    def schema(self, hidden: set[str], method: str) -> Schema:
        shown_ones = {name: each for name, each in self.arguments.items() if name not in hidden}
        required = [name for name, each in shown_ones.items() if each.is_required]
        together = [name for name in self.together if name not in hidden]
        properties = {name: each.schema for name, each in shown_ones.items()}
        for name in properties:
            if name in (METHOD_OVERRIDE, f"{METHOD_OVERRIDE}__query"):
                properties[name] = _one_method(properties[name], method)
        schema: Schema = {"type": "object", "properties": properties}
        if together and not hidden.isdisjoint(self.in_body):  # the body is always sent
            required += together
        elif together:
            needs = {name: [other for other in together if other != name] for name in self.in_body}
            if needs := {name: names for name, names in needs.items() if names}:
                schema["dependentRequired"] = needs
        return schema | ({"required": required} if required else {}) | {"additionalProperties": self.others}


def _one_method(schema: Any, own: str) -> Any:
    """A model must not choose the method. Laravel's documents give `PUT` as the example of an upload by POST."""
    given = Node(schema)
    if given.get("enum") or given.get("const"):
        return schema
    return {"type": "string", "enum": [next(iter(given.texts("default") + given.texts("examples")), own)]}
