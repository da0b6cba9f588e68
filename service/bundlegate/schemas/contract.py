"""The contract at run time: its schemas give the verdict, and its generated models hold the result."""

import json
from functools import cache, cached_property, partial
from importlib.resources import files
from typing import Any, Generic, TypeVar, cast

import jsonschema_rs
from pydantic import BaseModel
from referencing import Registry

from bundlegate.schemas.checks import own_test
from bundlegate.schemas.compiling import DEFAULT_DIALECT
from bundlegate.schemas.faults import MASK, Fault, RuleViolation, place
from bundlegate.schemas.linking import Linker
from bundlegate.schemas.locating import FaultLocator, ViolationLocator
from bundlegate.schemas.native import Holds, compile_rules, custom_keyword
from bundlegate.schemas.references import ReferenceGraph
from bundlegate.schemas.rules import Rule
from bundlegate.schemas.staging import SEVERITY, enforced

Model = TypeVar("Model", bound=BaseModel)

_MAX_PROBLEMS = 5
_ANNOTATIONS = {"$schema", "$defs", "$comment", "title", "description"}
_UNIQUE_ITEMS = custom_keyword(partial(own_test, "uniqueItems"))
_BASE = "contract://bundlegate/"
_SCHEMAS = files("bundlegate_contract") / "schemas"


def schema_text(name: str) -> str:
    return (_SCHEMAS / f"{name}.schema.json").read_text(encoding="utf-8")


@cache
def _documents() -> list[tuple[str, Any]]:
    return [(_BASE + file.name, _in_force(file.read_bytes())) for file in _SCHEMAS.iterdir()]


def stages_rules(text: bytes) -> bool:
    return f'"{SEVERITY}"'.encode() in text


def _in_force(text: bytes) -> Any:
    return enforced(json.loads(text)) if stages_rules(text) else json.loads(text)


@cache
def _registry() -> jsonschema_rs.Registry:
    return jsonschema_rs.Registry(_documents())


@cache
def _resources() -> Registry[Any]:
    return Registry[Any]().with_contents(_documents()).crawl()


@cache
def _listed_alone(uri: str, field: str) -> tuple[str, ...]:
    """The reference to the items of a field, if no other keyword looks at them."""
    root = dict(_documents())[uri]
    array = root["properties"][field]
    parts = ((root, {"type", "required", "properties"}), (array, {"type", "items"}), (array["items"], {"$ref"}))
    is_plain = all(key in known or key in _ANNOTATIONS or key.startswith("x-") for part, known in parts for key in part)
    return (array["items"]["$ref"],) if is_plain else ()


class Shape(Generic[Model]):
    """A schema of the contract together with the model that was generated from it."""

    def __init__(self, model: type[Model], schema: str, *, in_defs: bool = False) -> None:
        self._model = model
        self._uri = f"{_BASE}{schema}.schema.json" + (f"#/$defs/{model.__name__}" if in_defs else "")

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator:
        return jsonschema_rs.Draft202012Validator(
            {"$ref": self._uri},
            registry=_registry(),
            mask=MASK,
            offline=True,
            validate_formats=True,
            keywords={"uniqueItems": _UNIQUE_ITEMS},
        )

    def only_lists(self, field: str, items: "Shape[Any]") -> bool:
        """Whether all that a schema's root asks of this array's items is that each has that shape."""
        return items._uri.endswith(_listed_alone(self._uri, field))

    def prepare(self) -> None:
        """Builds now what the first value would otherwise wait for."""
        self.accepts(None)
        self._model.model_rebuild()

    def accepts(self, value: Any) -> bool:
        return self._validator.is_valid(value)

    @cached_property
    def _rules(self) -> tuple[Holds, Rule]:
        linker = Linker(ReferenceGraph({"$ref": self._uri}, DEFAULT_DIALECT, _resources()), assert_formats=True)
        return compile_rules(linker.rules), linker.root

    def faults(self, value: Any, limit: int | None = None) -> list[Fault]:
        """Without a limit it finds all faults, which suits a document. For a request or a reply there is `problems`."""
        if self.accepts(value):
            return []
        holds, root = self._rules
        return FaultLocator(holds, limit).faults(root, value)

    def violations(self, value: Any) -> list[RuleViolation]:
        """The faults, each with the rule that the schema names for it."""
        if self.accepts(value):
            return []
        holds, root = self._rules
        return ViolationLocator(holds).violations(root, value)

    def problems(self, value: Any) -> str:
        """The first few faults in one line, or nothing for a valid value."""
        if self.accepts(value):
            return ""
        faults = self.faults(value, _MAX_PROBLEMS)
        return "; ".join(f"{place(fault.path) or 'it'} {fault.problem}" for fault in faults)

    def build(self, value: Any) -> Model:
        """The model of a value that the schema accepts."""
        # The schema has settled the types. Strict mode would also refuse 3000.0, which is an integer.
        return cast(Model, self._model.__pydantic_validator__.validate_python(value, strict=False))


def violated_schema(fault: Fault) -> dict[str, Any]:
    """The part of the contract that describes the field of a fault."""
    if fault.keyword != "required":
        return fault.schema
    return dict(fault.schema.get("properties", {}).get(fault.path[-1]) or {})


def explained(fault: Fault, description: str | None = None) -> str:
    """What is wrong with a field, and the contract's own words on what belongs there."""
    if fault.keyword == "additionalProperties":
        return f"{fault.problem}."
    description = description or violated_schema(fault).get("description")
    if fault.keyword in ("pattern", "not") and description:
        return f"is not valid. {description}"
    return f"{fault.problem}. {description or ''}".rstrip()
