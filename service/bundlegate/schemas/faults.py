"""A validator's errors as one sentence for each bad field. No sentence repeats the value."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from jsonschema_rs import ValidationError, ValidationErrorKind

from bundlegate.jsontext import Path, encode, value_at

MASK = "the value"
"""Give this to a validator as `mask`, so that its messages leave out the instance."""

_MAX_PROBLEM_LENGTH = 400
_TYPE_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}


@dataclass(frozen=True, slots=True)
class Fault:
    path: Path
    keyword: str
    problem: str
    """Continues a sentence that starts with the field's name."""
    keyword_location: str | None = None


def faults_of(errors: Iterable[ValidationError], document: Any) -> list[Fault]:
    return list(dict.fromkeys(fault for error in errors for fault in _faults(error, document)))


def _faults(error: ValidationError, document: Any) -> Iterator[Fault]:
    path, kind, location = _located(error, document), error.kind, error.absolute_keyword_location
    match kind:
        case ValidationErrorKind.Required(name):
            yield Fault((*path, name), "required", "is required", location)
        case ValidationErrorKind.AdditionalProperties(names) | ValidationErrorKind.UnevaluatedProperties(names):
            for name in names:
                yield Fault((*path, name), "additionalProperties", "is not a known field", location)
        case ValidationErrorKind.FalseSchema() if _closes_object(error, value_at(document, path)):
            for name in value_at(document, path):
                yield Fault((*path, name), "additionalProperties", "is not a known field", location)
        case ValidationErrorKind.PropertyNames(inner):
            name = str(inner.instance)
            yield Fault((*path, name), "propertyNames", "is not allowed as a name", location)
        case ValidationErrorKind.AnyOf(branches) | ValidationErrorKind.OneOfNotValid(branches) if (
            meant := _meant_branch(len(error.instance_path), branches)
        ):
            for inner in meant:
                yield from _faults(inner, document)
        case _:
            yield Fault(path, kind.name, _problem(error)[:_MAX_PROBLEM_LENGTH], location)


def _located(error: ValidationError, document: Any) -> Path:
    """The validator reports a key that reads as a number, such as "007", as that number."""
    path: list[str | int] = []
    for step in error.instance_path:
        if isinstance(step, int) and isinstance(document, dict):
            digits = str(step)
            spellings = (key for key in document if key.removeprefix("+").lstrip("0") == digits.lstrip("0"))
            step = digits if digits in document else next(spellings, digits)
        path.append(step)
        document = value_at(document, (step,))
    return tuple(path)


def _closes_object(error: ValidationError, value: Any) -> bool:
    """For `additionalProperties: false` without `properties`, the validator gives an object's path and a member."""
    return error.schema_path[-1:] == ["additionalProperties"] and isinstance(value, dict) and error.instance != value


def _meant_branch(depth: int, branches: list[list[ValidationError]]) -> list[ValidationError] | None:
    """The one alternative that is left when those of another type, and then those with another tag, are out."""
    for length, keywords in ((depth, ("type", "const")), (depth, ("enum",)), (depth + 1, ("const",))):
        branches = [
            errors
            for errors in branches
            if not any(len(e.instance_path) == length and e.kind.name in keywords for e in errors)
        ]
        if len(branches) == 1:
            return branches[0]
    return None


def _problem(error: ValidationError) -> str:
    match error.kind:
        case ValidationErrorKind.Type(types):
            wanted = " or ".join([name for name in types if name != "null"] or types)
            return f"must be of type {wanted}, not {_TYPE_NAMES.get(type(error.instance), 'number')}"
        case ValidationErrorKind.Enum(options):
            return f"must be one of {_json(options)}"
        case ValidationErrorKind.Constant(expected):
            return f"must be {_json(expected)}"
        case ValidationErrorKind.FalseSchema() | ValidationErrorKind.Not():
            return "is not allowed"
        case ValidationErrorKind.AnyOf() | ValidationErrorKind.OneOfNotValid():
            return "has none of the allowed forms"
        case _ if error.message.startswith(MASK):
            return error.message.removeprefix(MASK).strip()
        case _:
            return f"is not valid: {error.message}"


def _json(value: Any) -> str:
    return encode(value).decode()
