"""Makes a tool of a typed function: it derives the manifest entry, and converts the arguments and the result."""

import inspect
import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

from docstring_parser import DocstringStyle, ParseError, parse
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.errors import PydanticUndefinedAnnotation, PydanticUserError
from pydantic_core import SchemaError

from bundlegate.core.jsontext import dotted
from bundlegate.toolservice.routes import awaitable
from bundlegate.toolservice.schemas import schema_of
from bundlegate.toolservice.values import DefinitionError, Raw, ToolError, reply_of

_MAX_FAULTS = 20
_SUPPORTED = "Use a JSON type, Decimal, a date, an enum, a dataclass or a pydantic model."
_WITHOUT_SCHEMA = (Any, str, type(None), Raw)
_HEADINGS = "Args|Arguments|Parameters|Params|Keyword Args|인자|인수|매개 ?변수|파라미터"
_GOOGLE_ARGUMENTS = re.compile(rf"^(?:{_HEADINGS}) ?: *\n((?: +.*(?:\n|\Z)|\n)+)", re.MULTILINE)
_OTHER_STYLES = {
    DocstringStyle.REST: re.compile(r"^:param ", re.MULTILINE),
    DocstringStyle.NUMPYDOC: re.compile(r"^Parameters\n-+$", re.MULTILINE),
}


class Descriptions(NamedTuple):
    of_tool: str
    of_arguments: dict[str, str]


class TypedTool:
    def __init__(self, function: Callable[..., Any], threads: int) -> None:
        """Raises DefinitionError."""
        try:
            parameters = inspect.signature(function).parameters  # From Python 3.14 on, this reads the annotations.
            hints = get_type_hints(function, include_extras=True)
            described = descriptions_in(function.__doc__ or "")
        except NameError as error:
            raise DefinitionError(f"An annotation cannot be read: {error}. Define it in the module.") from None
        except ParseError as error:
            raise DefinitionError(f"Write each argument in the docstring as `name: text`. {error}") from None
        if mistakes := list(_mistakes(function, hints, described)):
            raise DefinitionError("\n".join(mistakes))

        self._run = awaitable(function, threads)
        # The model's fields are numbered, because a parameter may have a name that a field cannot, such as `json`.
        self._names = {f"field{index}": name for index, name in enumerate(parameters)}
        fields: dict[str, Any] = {
            field: (_with_description(hints[name]), _default_of(parameters[name]))
            for field, name in self._names.items()
        }
        config = ConfigDict(extra="forbid", alias_generator=lambda field: self._names.get(field, field))
        try:
            model: type[BaseModel] = create_model("Arguments", __config__=config, **fields)
            self._arguments = TypeAdapter(model)
            descriptions = {
                str(model.model_fields[field].validation_alias): described.of_arguments.get(name, "")
                for field, name in self._names.items()
            }
            self.entry: dict[str, Any] = {
                "description": described.of_tool,
                "inputSchema": schema_of(self._arguments, "validation", descriptions),
            }
        except (PydanticUserError, SchemaError, TypeError) as error:
            raise DefinitionError(f"The arguments cannot be described. {_first_paragraph(error)}") from None
        self._result: TypeAdapter[Any] | None = None
        if _has_schema(result := hints.get("return", Any)):
            self._result = TypeAdapter(result)
            self.entry["outputSchema"] = schema_of(self._result, "serialization")

    async def call(self, arguments: dict[str, Any]) -> Raw:
        try:
            # In strict mode, pydantic would accept a date or an enum only as a Python object, and not from JSON.
            values = self._arguments.validate_python(arguments, strict=False).__dict__
        except ValidationError as error:
            raise ToolError(400, f"Invalid arguments. {_faults(error)}") from None
        result = await self._run(**{name: values[field] for field, name in self._names.items()})
        if self._result is None or isinstance(result, Raw):
            return reply_of(result)
        try:
            result = self._result.validate_python(result, by_name=True, from_attributes=True)
        except ValidationError as error:
            raise TypeError(f"The result does not fit the function's annotation. {_faults(error)}") from None
        return Raw(self._result.dump_json(result, by_alias=True, warnings=False))


def _mistakes(function: Callable[..., Any], hints: dict[str, Any], described: Descriptions) -> Iterator[str]:
    parameters = inspect.signature(function).parameters
    if not described.of_tool:
        yield "It needs a docstring that says what it does. A model chooses a tool by that."
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        yield "It is a generator. Return one result, and call report_progress meanwhile."
    for name in sorted(described.of_arguments.keys() - parameters.keys()):
        yield f"The docstring describes `{name}`, which is not a parameter."
    for name, parameter in parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            yield f"The parameter `{name}` cannot be passed by its name. Declare each argument, with no *, ** or /."
        elif name not in hints:
            advice = "Register the method of an instance." if name == "self" else "Annotate it."
            yield f"The parameter `{name}` has no type. {advice}"
        elif not _is_supported(hints[name], is_result=False):
            yield f"The parameter `{name}` has the unsupported type {_shown(hints[name])}. {_SUPPORTED}"
    if (result := hints.get("return", Any)) is bytes:
        yield "The result is bytes. Return Raw(body, media_type)."
    elif _has_schema(result) and not _is_supported(result, is_result=True):
        yield f"The result has the unsupported type {_shown(result)}. {_SUPPORTED}"


def _is_supported(hint: Any, *, is_result: bool) -> bool:
    try:
        # The type is tried as a model's field, because an alias or a default is valid only there.
        adapter = TypeAdapter(create_model("Probe", value=(hint, Field())))
        adapter.rebuild()  # This raises an error that names any undefined type.
        adapter.json_schema(mode="serialization" if is_result else "validation")
    except (PydanticUserError, PydanticUndefinedAnnotation, SchemaError, TypeError) as error:
        if getattr(error, "code", None) in ("schema-for-unknown-type", "invalid-for-json-schema"):
            return False
        raise DefinitionError(f"The type {_shown(hint)} cannot be used. {_first_paragraph(error)}") from None
    return True


def _first_paragraph(error: Exception) -> str:
    return " ".join(str(error).partition("\n\n")[0].split())


def _shown(hint: Any) -> str:
    return f"`{inspect.formatannotation(hint)}`"


def _is_annotated(hint: Any) -> bool:
    return get_origin(hint) is Annotated


def _has_schema(hint: Any) -> bool:
    result = get_args(hint)[0] if _is_annotated(hint) else hint
    return result not in _WITHOUT_SCHEMA and Raw not in get_args(result)


def _default_of(parameter: inspect.Parameter) -> Any:
    return Field() if parameter.default is parameter.empty else parameter.default


def _with_description(hint: Any) -> Any:
    """`Annotated[int, "text"]` is short for a field with that description."""
    annotated = [each for each in (get_args(hint) if get_origin(hint) is Union else [hint]) if _is_annotated(each)]
    texts = [note for each in annotated for note in get_args(each)[1:] if isinstance(note, str)]
    return Annotated[hint, Field(description=texts[-1])] if texts else hint


def _faults(error: ValidationError) -> str:
    """Lists the validation errors without the values, which may be personal data."""
    faults = error.errors(include_url=False, include_context=False, include_input=False)
    lines = [f"{dotted(fault['loc']) or 'the value'}: {fault['msg']}" for fault in faults[:_MAX_FAULTS]]
    return "; ".join(lines) + ("; and more" if len(faults) > _MAX_FAULTS else "")


def descriptions_in(docstring: str) -> Descriptions:
    """Splits a docstring into the descriptions of the tool and its arguments. Raises docstring_parser.ParseError."""
    text = inspect.cleandoc(docstring)
    # The parser gets only the argument sections, because it would drop the text after them, which may be a warning that
    # the model should read.
    if sections := _GOOGLE_ARGUMENTS.findall(text):
        parsed = parse("\nArgs:\n" + "".join(sections), DocstringStyle.GOOGLE)
        text = _GOOGLE_ARGUMENTS.sub("", text)
    elif style := next((style for style, mark in _OTHER_STYLES.items() if mark.search(text)), None):
        parsed = parse(docstring, style)
        others = [each for each in parsed.meta if each not in parsed.params and each.description]
        sections = [f"{each.args[0].capitalize()}: {each.description}" for each in others]
        text = "\n\n".join([(parsed.description or "").strip(), *sections])
    else:
        return Descriptions(text.strip(), {})
    return Descriptions(
        text.strip(),
        {name.strip(): (each.description or "").strip() for each in parsed.params for name in each.arg_name.split(",")},
    )
