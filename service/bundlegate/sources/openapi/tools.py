"""Makes one operation into a manifest's tool and its binding."""

from typing import Any, NamedTuple

import msgspec

from bundlegate.catalog.origins import Origin
from bundlegate.findings import Finding
from bundlegate.jsontext import pointer
from bundlegate.sources.openapi import media
from bundlegate.sources.openapi.addresses import Addresses
from bundlegate.sources.openapi.arguments import Layout
from bundlegate.sources.openapi.assembly import assembled
from bundlegate.sources.openapi.bindings import Binding
from bundlegate.sources.openapi.conversion import Converter, Piece
from bundlegate.sources.openapi.fields import FieldMaker
from bundlegate.sources.openapi.fixed import FixedArguments
from bundlegate.sources.openapi.frameworks import habits_of
from bundlegate.sources.openapi.nodes import LeftOutError
from bundlegate.sources.openapi.operations import Operation
from bundlegate.sources.openapi.outlines import Outlines
from bundlegate.sources.openapi.outputs import Outputs
from bundlegate.sources.openapi.parameters import TOKEN, Parameter, parameters_of
from bundlegate.sources.openapi.references import Documents
from bundlegate.sources.openapi.routes import Template
from bundlegate.sources.openapi.withheld import Withheld
from bundlegate_contract.config_schema import BundleConfig, Limits, Override

_MAX_TITLE_LENGTH = 100


class Made(NamedTuple):
    tool: dict[str, Any]
    """Without its name and its `_meta`."""
    binding: Binding
    origin: Origin
    warnings: list[Finding]


class ToolMaker:
    def __init__(self, documents: Documents, bundle: BundleConfig, limits: Limits, all_: list[Operation]) -> None:
        self._documents = documents
        self._outlines = Outlines(documents)
        self._inputs = Converter(documents, self._outlines, for_output=False)
        self._outputs = Outputs(documents, self._outlines) if bundle.output_schemas else None
        self._fields = FieldMaker(self._outlines, habits_of(documents.root, all_))
        self._withheld = Withheld(documents, bundle)
        self._fixed = FixedArguments(bundle, limits)
        self._addresses = Addresses(documents.root, bundle, all_)

    @property
    def unused_shared(self) -> set[str]:
        return self._fixed.unused_shared

    def base_path(self, operation: Operation) -> str:
        return self._addresses.base_path(operation)

    def made(self, operation: Operation, override: Override) -> Made:
        """Raises LeftOutError."""
        if type(operation.node.value) is not dict:
            raise LeftOutError(operation.node, "it is not an object.")
        if operation.method == "CONNECT" or not TOKEN.fullmatch(operation.method):
            raise LeftOutError(operation.node, "its method cannot be sent.")
        layout = Layout(self._inputs, self._outlines, self._fields)
        binding = self._binding(operation, override, layout)
        schema, warnings = assembled(layout.schema(set(binding.fixed), operation.method), layout.piece, self._inputs)
        tool = {
            **_prose(operation, override),
            "inputSchema": msgspec.Raw(schema),
            "annotations": _hints(operation, override),
        }
        places = {
            pointer(("inputSchema", "properties", name)): each.node.pointer for name, each in layout.arguments.items()
        }
        if self._outputs:
            warnings += self._outputs.add(operation, tool, places)
        return Made(tool, binding, Origin(operation.node.pointer, places), warnings)

    def _binding(self, operation: Operation, override: Override, layout: Layout) -> Binding:
        """Fills the layout."""
        declared = parameters_of(operation, self._documents)
        template = self._addresses.template(operation, {each.name for each in declared if each.place == "query"})
        given_body = media.body_of(operation, declared, self._documents, self._outlines)
        body = layout.add_body(given_body) if given_body else None
        layout.add_parameters(self._sendable(operation, declared, template, self._fixed.wanted(override), layout.piece))
        fixed = self._fixed.of(layout, override, operation.node)
        in_form = body.fields.values() if body else ()
        fixed_names = [field.name for field in (*layout.parameters, *in_form) if field.argument in fixed]
        unsent = {each.name for each in declared if each.place != "body"} - layout.arguments.keys()
        return Binding(
            operation.method,
            self._addresses.origin,
            template,
            self._addresses.routes(operation),
            tuple(layout.parameters),
            body,
            fixed,
            withheld=frozenset({*fixed, *(unsent if layout.others else ())}),
            guarded=self._withheld.guarded([*fixed_names, *template.query_names]),
            credentials=self._withheld.credentials(layout.parameters, fixed),
            accept=media.accept_of(operation, self._documents),
        )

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
