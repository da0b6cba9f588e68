"""Makes one operation into a manifest's tool and its binding."""

from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from bundlegate import jsontext
from bundlegate.catalog.origins import Origin
from bundlegate.findings import Finding, Place
from bundlegate.jsontext import pointer, shown
from bundlegate.schemas.compiling import Manner
from bundlegate.schemas.validation import ToolSchema, admit_schema
from bundlegate.sources.openapi import media
from bundlegate.sources.openapi.arguments import Layout
from bundlegate.sources.openapi.assembly import assembled
from bundlegate.sources.openapi.bindings import Binding
from bundlegate.sources.openapi.conversion import Converter, Piece
from bundlegate.sources.openapi.nodes import LeftOutError, Node
from bundlegate.sources.openapi.operations import Operation
from bundlegate.sources.openapi.outlines import Outlines
from bundlegate.sources.openapi.parameters import TOKEN, Parameter, parameters_of
from bundlegate.sources.openapi.references import Documents
from bundlegate.sources.openapi.routes import Routes, Template, base_path, template_of
from bundlegate.sources.openapi.withheld import Withheld
from bundlegate_contract.config_schema import BundleConfig, Limits, Override

_MAX_TITLE_LENGTH = 100
_FROM_THE_ENVIRONMENT = Manner(drops_nulls=True, reads_strings=True)


class Made(NamedTuple):
    tool: dict[str, Any]
    """Without its name and its `_meta`."""
    binding: Binding
    origin: Origin
    warnings: list[Finding]


class ToolMaker:
    def __init__(self, documents: Documents, bundle: BundleConfig, limits: Limits, all_: list[Operation]) -> None:
        self._documents = documents
        self._bundle = bundle
        self._limits = limits
        self._outlines = Outlines(documents)
        self._inputs = Converter(documents, self._outlines, for_output=False)
        self._outputs = Converter(documents, self._outlines, for_output=True)
        self._withheld = Withheld(documents, bundle)
        self._shared = bundle.overrides.get("*", Override()).fixed_arguments
        self.unused_shared = set(self._shared)
        """The fixedArguments under `*` that no tool has taken."""
        address = urlsplit(bundle.base_endpoint or bundle.openapi_url or "")
        self._origin = f"{address.scheme}://{address.netloc}"
        has_path = bundle.base_endpoint and address.path.strip("/")
        self._base_path = address.path.rstrip("/").removesuffix("/.") if has_path else None
        self._routes: dict[str, Routes] = {}
        for operation in all_:
            try:
                self._routes_of(operation).add(self._template(operation, set()).shape)
            except LeftOutError:
                continue

    def _routes_of(self, operation: Operation) -> Routes:
        """Servers answer HEAD with the handler of GET."""
        return self._routes.setdefault("GET" if operation.is_read else operation.method, Routes())

    def base_path(self, operation: Operation) -> str:
        if self._base_path is not None:
            return self._base_path
        holders = operation.node, operation.holder, self._documents.root
        return base_path(holders, self._bundle.openapi_url or "")[0]

    def _template(self, operation: Operation, in_query: set[str]) -> Template:
        if "{" in (base := self.base_path(operation)):
            reason = "the path of its server has a variable without a default. Give baseEndpoint the whole path."
            raise LeftOutError(operation.node, reason)
        return template_of(base, operation.path, in_query, operation.node)

    def made(self, operation: Operation, override: Override) -> Made:
        """Raises LeftOutError."""
        if type(operation.node.value) is not dict:
            raise LeftOutError(operation.node, "it is not an object.")
        if operation.method == "CONNECT" or not TOKEN.fullmatch(operation.method):
            raise LeftOutError(operation.node, "its method cannot be sent.")
        layout = Layout(self._inputs, self._outlines)
        declared = parameters_of(operation, self._documents)
        template = self._template(operation, {each.name for each in declared if each.place == "query"})
        given_body = media.body_of(operation, declared, self._documents, self._outlines)
        body = layout.add_body(given_body) if given_body else None
        wanted = self._shared | override.fixed_arguments
        parameters = self._sendable(operation, declared, template, wanted, layout.piece)
        unsettable = {*self._withheld.keys, *(("cookie", name) for name in self._withheld.cookies)}
        unsettable |= {(each.place, each.name) for each in parameters if each.name in wanted}
        fields = layout.add_parameters(parameters, unsettable)
        fixed = self._fixed(operation, layout, override, {field.argument: field.name for field in fields})
        schema, warnings = assembled(layout.schema(set(fixed)), layout.piece, self._inputs)
        tool = {
            **_prose(operation, override),
            "inputSchema": msgspec.Raw(schema),
            "annotations": _hints(operation, override),
        }
        places = {
            pointer(("inputSchema", "properties", name)): each.node.pointer for name, each in layout.arguments.items()
        }
        if self._bundle.output_schemas:
            warnings += self._add_output(operation, tool, places)
        unsent = {each.name for each in declared if each.place != "body"} - layout.arguments.keys()
        binding = Binding(
            operation.method,
            self._origin,
            template,
            self._routes_of(operation),
            tuple(fields),
            body,
            fixed,
            frozenset({*fixed, *(unsent if layout.others else ())}),
            media.accept_of(operation, self._documents),
        )
        return Made(tool, binding, Origin(operation.node.pointer, places), warnings)

    def _sendable(
        self, operation: Operation, declared: list[Parameter], template: Template, fixed: dict[str, Any], piece: Piece
    ) -> list[Parameter]:
        """The parameters outside the body that an argument, or a fixed one, can fill."""
        variables, withheld, kept = template.variables, self._withheld, []
        for each in declared:
            if each.place == "path" and each.name not in variables:
                piece.warnings.append(
                    each.node.dropped(f"The path has no {{{each.name}}}, so that parameter is dropped.")
                )
            elif each.place in ("body", "formData") or withheld.is_set_elsewhere(each.place, each.name):
                continue
            elif each.name in fixed or not withheld.is_identity(each.place, each.name):
                kept.append(each)
        known = {(each.place, each.name) for each in declared}
        text = operation.node._replace(value={"type": "string"})
        for place, name in (
            *(("path", name) for name in variables),
            *(key for key in withheld.keys if key[1] in fixed),
        ):
            if (place, name) not in known and not withheld.is_set_elsewhere(place, name):
                known.add((place, name))
                kept.append(Parameter(place, name, text, text, is_required=True, writing={"explode": False}))
        return kept

    def _fixed(
        self, operation: Operation, layout: Layout, override: Override, names: dict[str, str]
    ) -> dict[str, msgspec.Raw]:
        """`names` are the parameters' own. A fixed `id` fills `id__path` too, so no new clash sets it free."""
        wanted = self._shared | override.fixed_arguments
        keys = {argument: argument if argument in wanted else names.get(argument) for argument in layout.arguments}
        values = {argument: wanted[key] for argument, key in keys.items() if key in wanted}
        self.unused_shared -= set(keys.values())
        for name in override.fixed_arguments.keys() - keys.values():
            if not layout.others:
                raise LeftOutError(operation.node, f"overrides fixes {shown(name)}, which is none of its arguments.")
            values[name] = override.fixed_arguments[name]
        if not values:
            return {}
        properties = {name: each.schema for name, each in layout.arguments.items() if name in values}
        text = assembled({"type": "object", "properties": properties}, layout.piece, self._inputs)[0]
        depth = self._limits.max_json_depth
        try:
            schema = admit_schema(jsontext.decode(text, depth), text, self._limits, Place())
            values = jsontext.decode(jsontext.encode(values), depth)
        except jsontext.JsonError as error:
            raise LeftOutError(operation.node, f"its fixedArguments cannot be checked: {error}.") from None
        if isinstance(schema, ToolSchema):
            faults, values = schema.validator.judge(values, _FROM_THE_ENVIRONMENT)
            for fault in faults:
                raise LeftOutError(
                    operation.node, f"in its fixedArguments, {jsontext.dotted(fault.path)} {fault.problem}."
                )
        return {name: msgspec.Raw(jsontext.encode(values.get(name))) for name in (*properties, *values)}

    def _add_output(self, operation: Operation, tool: dict[str, Any], places: dict[str, str]) -> list[Finding]:
        piece = Piece()
        try:
            nodes = media.reply_schemas(operation, self._documents)
            nodes = [
                node for index, node in enumerate(nodes) if node.value not in (each.value for each in nodes[:index])
            ]
            schemas = [self._outputs.converted(node, piece) for node in nodes]
            if not schemas:
                return []
            text, warnings = assembled(schemas[0] if len(schemas) == 1 else {"anyOf": schemas}, piece, self._outputs)
        except LeftOutError as error:
            return [operation.node.at("responses").dropped(f"The tool has no outputSchema, because {error}")]
        if not text.startswith(b"{}") and all(map(self._is_object, nodes)):  # older clients need this at the root
            text = jsontext.encode({"type": "object"} | jsontext.verbatim(text))
        tool["outputSchema"], places["/outputSchema"] = msgspec.Raw(text), nodes[0].pointer
        return warnings

    def _is_object(self, node: Node) -> bool:
        parts = self._outlines.possible(node)
        is_nullable = any(part.get("nullable") or part.get("x-nullable") for part in parts)
        types = self._outlines.types(node) or {"object" for part in parts if part.get("properties")}
        return types == {"object"} and not is_nullable


def _prose(operation: Operation, override: Override) -> dict[str, str]:
    summary, details = (
        (operation.node.text(key).strip() or operation.holder.text(key).strip()) for key in ("summary", "description")
    )
    paragraphs = [details] if details.startswith(summary) else [summary, details]
    description = "\n\n".join(filter(None, paragraphs)) or str(operation)
    if operation.node.flag("deprecated"):
        description = f"Deprecated. {description}"
    # An operator who replaces the description does not want the document's words in front of a model.
    has_title = 0 < len(summary) <= _MAX_TITLE_LENGTH and not override.description
    return ({"title": summary} if has_title else {}) | {"description": override.description or description}


def _hints(operation: Operation, override: Override) -> dict[str, Any]:
    hints: dict[str, Any] = {"readOnlyHint": operation.is_read}
    if operation.method in ("PUT", "DELETE", "QUERY"):
        hints["idempotentHint"] = True
    if operation.method == "DELETE":
        hints["destructiveHint"] = True
    return hints | (override.annotations.model_dump(by_alias=True, exclude_none=True) if override.annotations else {})
