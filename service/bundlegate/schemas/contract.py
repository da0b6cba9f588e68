"""The contract at run time: its schemas give the verdict, and its generated models hold the result."""

import json
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, Generic, TypeVar, cast
from urllib.parse import urldefrag

import jsonschema_rs
from pydantic import BaseModel

from bundlegate.jsontext import dotted
from bundlegate.schemas.faults import MASK, Fault, faults_of

Model = TypeVar("Model", bound=BaseModel)

_BASE = "contract://bundlegate/"
_SCHEMAS = files("bundlegate_contract") / "schemas"


def schema_text(name: str) -> str:
    return (_SCHEMAS / f"{name}.schema.json").read_text(encoding="utf-8")


@cache
def _registry() -> jsonschema_rs.Registry:
    return jsonschema_rs.Registry([(_BASE + f.name, json.loads(f.read_bytes())) for f in _SCHEMAS.iterdir()])


class Shape(Generic[Model]):
    """A schema of the contract together with the model that was generated from it."""

    def __init__(self, model: type[Model], schema: str, *, in_defs: bool = False) -> None:
        self._model = model
        self._uri = f"{_BASE}{schema}.schema.json" + (f"#/$defs/{model.__name__}" if in_defs else "")

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator:
        return jsonschema_rs.Draft202012Validator(
            {"$ref": self._uri}, registry=_registry(), mask=MASK, offline=True, validate_formats=True
        )

    def accepts(self, value: Any) -> bool:
        return self._validator.is_valid(value)

    def faults(self, value: Any) -> list[Fault]:
        return [] if self.accepts(value) else faults_of(self._validator.iter_errors(value), value)

    def problems(self, value: Any) -> str:
        """The first few faults in a row, or nothing for a valid value."""
        return "; ".join(f"{dotted(fault.path) or 'it'} {fault.problem}" for fault in self.faults(value)[:5])

    def build(self, value: Any) -> Model:
        """The model of a value that the schema accepts."""
        # The schema has settled the types. Strict mode would also refuse 3000.0, which is an integer.
        return cast(Model, self._model.__pydantic_validator__.validate_python(value, strict=False))


def violated_schema(fault: Fault) -> dict[str, Any]:
    """The part of the contract that describes the field of a fault."""
    return _schema_at(fault.keyword_location, fault.path[-1] if fault.keyword == "required" else None)


@cache
def _schema_at(keyword_location: str | None, child: str | None) -> dict[str, Any]:
    if keyword_location is None:
        return {}
    document, fragment = urldefrag(keyword_location)
    schema = _registry().resolver(document).lookup("#" + fragment.rpartition("/")[0]).contents
    if not isinstance(schema, dict):
        return {}
    described: Any = schema
    return dict(described if child is None else described.get("properties", {}).get(child) or {})


def explained(fault: Fault) -> str:
    """What is wrong with a field, and the contract's own words on what belongs there."""
    if fault.keyword == "additionalProperties":
        return f"{fault.problem}."
    description = violated_schema(fault).get("description")
    if fault.keyword in ("pattern", "not") and description:
        return f"is not valid. {description}"
    return f"{fault.problem}. {description or ''}".rstrip()
