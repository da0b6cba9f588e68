"""Turns an operation's parameters and its body into the flat arguments of a tool."""

from collections import ChainMap, Counter
from collections.abc import Collection, MutableMapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from bundlegate.core.jsontext import pointer, shown
from bundlegate.schemas.argument_names import portable_name, portable_names
from bundlegate.schemas.walking import Schema
from bundlegate.sources.openapi import keywords
from bundlegate.sources.openapi.bindings import METHOD_OVERRIDE, Body, Field
from bundlegate.sources.openapi.conversion import Converter, Link, Piece, named, with_notes
from bundlegate.sources.openapi.generator_quirks import Framework
from bundlegate.sources.openapi.media import RequestBody
from bundlegate.sources.openapi.nodes import LeftOutError, Node
from bundlegate.sources.openapi.outlines import Members, Outlines
from bundlegate.sources.openapi.parameters import Parameter, writing_of
from bundlegate.sources.openapi.styles import is_guarded, is_json

_FILE = "Base64 or data:TYPE;name=NAME;base64,…"
_MAX_DEPENDENCIES, _MAX_DEPENDENCIES_OF_A_FORM = 200, 10_000
_ITSELF = frozenset([""])


@dataclass(slots=True, eq=False)
class FieldMaker:
    """Decides how each parameter, and each property of a form, is written. Its methods raise LeftOutError."""

    outlines: Outlines
    framework: Framework

    def of_parameter(self, argument: str, parameter: Parameter) -> Field:
        place, schema = parameter.place, parameter.schema
        field = Field(argument, parameter.name, place, whole=self._whole_numbers(schema), **parameter.writing)
        if place == "formData" and self.outlines.is_file(schema):
            return replace(field, is_file=True, media_type="*/*")
        if place == "formData":
            return self._with_blanks(field, schema)
        if place == "cookie" and self.framework.reads_cookies_as_sent:
            return replace(field, style="cookie")
        if place == "path" and self.framework.decodes_slashes:
            return replace(field, refuses_slash=not self._is_a_path(parameter))
        if place == "querystring":
            return replace(field, members=self.of_properties(schema, parameter.encoding, is_multipart=False))
        return field

    def _is_a_path(self, parameter: Parameter) -> bool:
        """Guesses whether a variable may hold slashes. FastAPI documents `{name:path}` exactly like `{name}`."""
        holders = parameter.node, *self.outlines.possible(parameter.schema)
        return parameter.name.lower().endswith("path") or any(
            holder.flag("allowReserved")
            or "/" in holder.text("pattern").replace("^/", "")
            or any("/" in str(each) for each in (*keywords.examples_of(holder), *holder.texts("enum")))
            for holder in holders
        )

    def of_properties(self, schema: Node, encodings: Node, *, is_multipart: bool) -> dict[str, Field]:
        declared = dict(pair for part in self.outlines.possible(schema) for pair in part.members("properties"))
        return {
            name: self._of_property(name, node, encodings.at(name), is_multipart=is_multipart)
            for name, node in declared.items()
        }

    def _of_property(self, name: str, node: Node, encoding: Node, *, is_multipart: bool) -> Field:
        """A property without a style is written in its media type. With `*/*`, its value decides how it is written."""
        is_file = is_multipart and self.outlines.is_file(node)
        writing: dict[str, Any]
        if not is_file and any(encoding.get(key) is not None for key in ("style", "explode", "allowReserved")):
            writing = writing_of(encoding, "formData")
        else:
            default = "*/*"
            if is_file:
                parts = self.outlines.of_items(node)
                default = next(filter(None, (part.text("contentMediaType") for part in parts)), default)
            elif is_multipart and self.framework.is_spring and self._is_typed(node):
                default = "application/json"
            media_type = encoding.text("contentType") or default
            writing = {"media_type": media_type if media_type.isascii() and media_type.isprintable() else "*/*"}
        field = Field(name, name, "formData", is_file=is_file, whole=self._whole_numbers(node), **writing)
        return self._with_blanks(field, node)

    def _with_blanks(self, field: Field, node: Node) -> Field:
        """Adds what the document says about a null or an empty list in this field of a form."""
        defaults = [part.get("default") for part in self.outlines.parts(node) if part.get("default") is not None]
        if defaults:
            field = replace(field, when_absent="empty" if defaults[0] == [] else "other")
        if is_json(field.media_type):
            return field
        clearable = self.outlines.clearable(node, is_nested=field.style == "deepObject")
        return replace(field, clearable=clearable) if clearable else field

    def _is_typed(self, node: Node) -> bool:
        """Whether Spring needs this part of a multipart body to be labelled as JSON.

        Spring refuses a number in a part without a type, and reads a list of objects from one JSON part. Text and lists
        of plain values stay unlabelled, because they may be a `@RequestParam`, which reads no JSON.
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


@dataclass(slots=True, eq=False)
class Argument:
    schema: Any
    node: Node
    is_required: bool
    name: str
    """The service's name for it."""
    suffix: str = ""
    """What tells a parameter from its namesakes, such as `__path`."""


def _published(argument: Argument, name: str, outlines: Outlines, remark: str = "") -> Argument:
    """Adds a remark to the argument's description, and the service's name for it if it is published under another."""
    argument.schema = named(argument.schema, argument.name)
    true_name = (
        f"The service calls this {shown(argument.name, 200)}." if name != argument.name + argument.suffix else ""
    )
    if true_name or remark:
        schema = argument.schema
        own = Node(schema.notes if isinstance(schema, Link) else schema)
        texts = (each.text("description") for each in (own, *outlines.parts(argument.node)))
        description = " ".join(filter(None, [true_name, remark, next(filter(None, texts), "")]))
        argument.schema = with_notes(schema, {"description": description})
    return argument


def sources_of(arguments: dict[str, Argument]) -> dict[str, str]:
    """Maps each argument's pointer within the tool to the pointer of its schema in the document."""
    return {pointer(("inputSchema", "properties", name)): each.node.pointer for name, each in arguments.items()}


@dataclass(frozen=True, slots=True, eq=False)
class BodyArguments:
    """The arguments that fill a request body. All operations that have the same body share one of these."""

    body: Body | None = None
    arguments: dict[str, Argument] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    piece: Piece = field(default_factory=Piece)
    others: Any = False
    """The schema of undeclared arguments, which go into the body too. It is False if there may be none."""
    whole: Node | None = None
    """The body's schema, if the body is the single argument `body`."""


class BodyReader:
    """Turns request bodies into arguments. Its methods raise LeftOutError."""

    def __init__(self, converter: Converter, outlines: Outlines, fields: FieldMaker) -> None:
        self._converter = converter
        self._outlines = outlines
        self._fields = fields
        self._flattened: dict[tuple[object, ...], BodyArguments] = {}

    def arguments_of(self, given: RequestBody) -> BodyArguments:
        """A body whose schema is a plain object is flattened: each of its members becomes an argument."""
        if given.parameters:
            return self._of_form_parameters(given)
        schema = self._outlines.referent(given.schema)
        encoding = given.encoding.value and given.encoding.pointer
        other_types = given.media_type_of_list, given.media_type_without_file
        key = schema.pointer, str(encoding), given.kind, given.media_type, other_types, given.is_required
        if key in self._flattened:
            return self._flattened[key]
        is_form, is_multipart = given.kind in ("form", "multipart"), given.kind == "multipart"
        members = self._outlines.members(given.schema) if is_form or given.kind == "json" else None
        if members and not given.is_required and members.required:
            limit = _MAX_DEPENDENCIES_OF_A_FORM if is_form else _MAX_DEPENDENCIES
            too_many = not is_multipart and len(members.required) * len(members.properties) > limit
            members = None if members.others or too_many else members
        fields = self._fields.of_properties(given.schema, given.encoding, is_multipart=is_multipart) if is_form else {}
        names = frozenset(fields)
        fields = {name: each if each.media_type else replace(each, taken=names) for name, each in fields.items()}
        body = Body(given.kind, given.media_type, given.is_required, bool(members), fields, *other_types)
        if members:
            return self._flattened.setdefault(key, self._of_members(members, schema, body))
        piece = Piece()
        converted, advice = self._whole(given, fields, piece)
        if description := f"{given.node.text('description')}\n\n{advice}".strip():
            converted = with_notes(converted, {"description": description})
        arguments = {"body": Argument(converted, given.schema, given.is_required, "body")}
        return BodyArguments(body, arguments, sources_of(arguments), piece, whole=given.schema)

    def _of_form_parameters(self, given: RequestBody) -> BodyArguments:
        piece, fields, arguments = Piece(), {}, []
        for each in given.parameters:
            fields[each.name] = self._fields.of_parameter(each.name, each)
            if fields[each.name].is_file:
                schema = self._file(each.schema)
            else:
                schema = with_notes(self._converter.converted(each.schema, piece), each.notes)
            arguments.append(Argument(schema, each.schema, each.is_required, each.name))
        body = Body(given.kind, given.media_type, given.is_required, is_flat=True, fields=fields)
        return self._flat(body, arguments, piece, [], others=False)

    def _of_members(self, members: Members, node: Node, body: Body) -> BodyArguments:
        # springdoc never marks a multipart form as required, although one with a required file is.
        is_always_sent = body.is_required or body.kind == "multipart"
        piece, arguments = Piece(), []
        for name, nodes in members.properties.items():
            is_file = name in body.fields and body.fields[name].is_file
            schema = self._file(nodes[0]) if is_file else self._converter.all_of(nodes, piece)
            is_required = is_always_sent and name in members.required
            arguments.append(Argument(schema, nodes[0] if nodes else node, is_required, name))
        others = (self._converter.converted(members.others, piece) or True) if members.others else False
        return self._flat(body, arguments, piece, [] if is_always_sent else members.required, others)

    def _flat(
        self, body: Body, members: list[Argument], piece: Piece, together: list[str], others: Any
    ) -> BodyArguments:
        names = portable_names(each.name for each in members)
        arguments = {names[each.name]: _published(each, names[each.name], self._outlines) for each in members}
        body = replace(
            body,
            fields={name: replace(each, argument=names.get(name, name)) for name, each in body.fields.items()},
            true_names={argument: name for name, argument in names.items() if argument != name},
            is_open=bool(others),
            needs=tuple(names[name] for name in together),
        )
        return BodyArguments(body, arguments, sources_of(arguments), piece, others)

    def _whole(self, given: RequestBody, fields: dict[str, Field], piece: Piece) -> tuple[Any, str]:
        """Gives the schema of the single argument `body`, and a note that tells a model how to fill it."""
        types = self._outlines.types(given.schema)
        if given.kind == "bytes":
            if self._outlines.members(given.schema):
                problem = (
                    "The body's schema has fields, but its media type is that of a file, so the tool takes a file."
                )
                remedy = "If the service reads JSON, change the media type to application/json with `overlay`."
                piece.warnings.append(given.schema.dropped(f"{problem} {remedy}"))
            return self._file(Node({})), _FILE
        schema = self._converter.converted(given.schema, piece)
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
        parts = self._outlines.possible(node)
        description = next(filter(None, (part.text("description") for part in parts)), "")
        file = {"type": "string", "contentEncoding": "base64"}
        bounds = {
            key: part.get(key) for part in parts for key in ("minItems", "maxItems") if type(part.get(key)) is int
        }
        types = self._outlines.types(node)
        schema: Schema = {"type": "array", "items": file, **bounds} if "array" in types else file
        if "array" in types and "string" in types:
            schema = {"anyOf": [file, schema]}
        return schema | {"description": f"{description}\n\n{_FILE}".strip()}


class Layout:
    """All the arguments of one operation: those of its body, and its parameters. Its methods raise LeftOutError."""

    def __init__(self, converter: Converter, outlines: Outlines, fields: FieldMaker, in_body: BodyArguments) -> None:
        self.converter = converter
        self.outlines = outlines
        self._fields = fields
        self.in_body = in_body
        self.piece = Piece(links=list(in_body.piece.links), warnings=list(in_body.piece.warnings))
        self.arguments: dict[str, Argument] = {}
        self.parameters: list[Field] = []
        self.sources: MutableMapping[str, str] = in_body.sources

    def add_parameters(self, parameters: list[Parameter], guarded: frozenset[str]) -> None:
        """Adds the parameters in front of the body's arguments. One whose name is taken gets a suffix, as in
        `id__path`.

        An object whose members are sent as separate parameters loses the members whose names are `guarded`.
        """
        beside = {
            place: frozenset(each.name for each in parameters if each.place == place) for place in ("query", "cookie")
        }
        in_body, uses = self.in_body.arguments, Counter(each.name for each in parameters)
        names = portable_names(uses)
        for each in parameters:
            suffix = "" if uses[each.name] == 1 and names[each.name] not in in_body else f"__{each.place}"
            argument = portable_name(names[each.name] + suffix)
            if argument in self.arguments or argument in in_body:
                raise LeftOutError(each.node, f"two of its arguments would be called {shown(argument)}.")
            made = self._fields.of_parameter(argument, each)
            members = self.outlines.members(each.schema) if each.is_spread else None
            if each.is_spread and self._may_be_object(each.schema):
                made = replace(
                    made, taken=beside[each.place], declared=frozenset(members.properties if members else ())
                )
            schema = self._closed(members, guarded) if members else self.converter.converted(each.schema, self.piece)
            described = Argument(with_notes(schema, each.notes), each.schema, each.is_required, each.name, suffix)
            self.arguments[argument] = _published(described, argument, self.outlines, each.remark)
            self.parameters.append(made)
        if parameters:
            self.sources = ChainMap(sources_of(self.arguments), self.in_body.sources)
        self.arguments |= in_body

    def _may_be_object(self, node: Node) -> bool:
        return "object" in (types := self.outlines.types(node)) or not types

    def _closed(self, members: Members, guarded: frozenset[str]) -> Schema:
        """Makes the schema of an object whose members are sent as separate parameters.

        It allows no undeclared member unless the document does, because such a member would add a parameter.
        """
        others = members.others and (self.converter.converted(members.others, self.piece) or True)
        properties = {
            name: self.converter.all_of(nodes, self.piece)
            for name, nodes in members.properties.items()
            if not is_guarded(name, guarded)
        }
        names = [name for name in members.required if name in properties]
        required = {"required": names} if names else {}
        return {"type": "object", "properties": properties, **required, "additionalProperties": others or False}

    def hidden_by(self, names: Collection[str], optional: Collection[str], at: Node) -> set[str]:
        """Gives the arguments that `hiddenArguments` names. The gateway has values for those in `optional`."""
        hidden = {name for name, each in self.arguments.items() if name in names or each.name in names}
        needs = self.in_body.body.needs if self.in_body.body else ()
        for name in sorted(hidden.difference(optional)):
            if self.arguments[name].is_required or name in needs:
                raise LeftOutError(at, f"overrides hides {shown(name)}, which it needs. Use fixedArguments for that.")
        return hidden

    def schema(self, fixed: set[str], hidden: set[str], with_default: Collection[str], method: str) -> Schema:
        shown_ones = {name: each for name, each in self.arguments.items() if name not in fixed and name not in hidden}
        required = [name for name, each in shown_ones.items() if each.is_required and name not in with_default]
        together = [name for name in self.in_body.body.needs if name not in fixed] if self.in_body.body else []
        properties = {name: each.schema for name, each in shown_ones.items()}
        for name in properties.keys() & (METHOD_OVERRIDE, f"{METHOD_OVERRIDE}__query"):
            properties[name] = _one_method(properties[name], method)
        schema: Schema = {"type": "object", "properties": properties}
        # A member of the body is fixed, so the body is always sent.
        if together and not fixed.isdisjoint(self.in_body.arguments):
            required += together
        elif together:
            members = (name for name in self.in_body.arguments if name not in hidden)
            needs = {name: [other for other in together if other != name] for name in members}
            if needs := {name: names for name, names in needs.items() if names}:
                schema["dependentRequired"] = needs
        return schema | ({"required": required} if required else {}) | {"additionalProperties": self.in_body.others}


def _one_method(schema: Any, own: str) -> Any:
    """Limits the argument `_method` to one value, because a model must not choose the request's method.

    The value is the document's default or example if it has one: Laravel's documents give `PUT` as the example for an
    upload by POST.
    """
    given = Node(schema)
    if given.get("enum") or given.get("const"):
        return schema
    return {"type": "string", "enum": [next(iter(given.texts("default") + given.texts("examples")), own)]}
