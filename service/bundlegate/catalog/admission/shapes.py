"""Turns the violations of the contract's schema in a manifest or a tool into findings."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from pydantic import ValidationError

from bundlegate.catalog.admission.projection import SCHEMA_FIELDS
from bundlegate.core.findings import MAX_FAULTS, Finding, Place
from bundlegate.core.jsontext import Path
from bundlegate.schemas.contract import Model, Shape, explained, violated_schema
from bundlegate.schemas.faults import RuleViolation
from bundlegate.schemas.staging import RULE
from bundlegate_contract import manifest_schema

MANIFEST = Shape(manifest_schema.Manifest, "manifest")
TOOL = Shape(manifest_schema.Tool, "manifest", in_defs=True)
_RULES_BY_KEYWORD = {"required": "missing-field", "type": "wrong-type"}
# This is the largest maxItems that the contract has in a tool.
_LONGEST_LIST = 256


def breaches_in_tool(tool: Any) -> list[RuleViolation]:
    return [] if TOOL.accepts(tool) else TOOL.violations(_clipped(tool))


def by_path(violations: Iterable[RuleViolation], at: Place) -> dict[Path, Finding]:
    """Gives one finding for each faulty field, by its path in the manifest, up to the limit on faults."""
    first: dict[Path, RuleViolation] = {}
    for violation in violations:
        first.setdefault(violation.fault.path, violation)
    return {
        (*at.path, *path): at.error(_rule_of(violation), path, _problem_of(violation))
        for path, violation in islice(first.items(), MAX_FAULTS + 1)
    }


def built(shape: Shape[Model], value: Any, at: Place) -> Model | list[Finding]:
    """Builds the model. It can refuse a value that its schema accepts, because it uses another regex engine."""
    try:
        return shape.build(value)
    except ValidationError as error:
        faults = error.errors()[: MAX_FAULTS + 1]
        return [at.error("invalid-value", fault["loc"], f"is not valid: {fault['msg']}.") for fault in faults]


def _clipped(value: Any) -> Any:
    """Cuts each list just past the longest that is allowed, so that a huge list yields only a few faults."""
    if isinstance(value, dict):
        return {key: member if key in SCHEMA_FIELDS else _clipped(member) for key, member in value.items()}
    return [_clipped(item) for item in value[: _LONGEST_LIST + 1]] if isinstance(value, list) else value


def _is_of_wider_rule(violation: RuleViolation) -> bool:
    """Whether the rule is named on a schema around the field, as a formerly staged one is, and not on the field."""
    return violation.rule is not None and RULE not in violated_schema(violation.fault)


def _problem_of(violation: RuleViolation) -> str:
    return explained(violation.fault, violation.description if _is_of_wider_rule(violation) else None)


def _rule_of(violation: RuleViolation) -> str:
    if _is_of_wider_rule(violation):
        return str(violation.rule)
    fault, schema = violation.fault, violated_schema(violation.fault)
    # A constant has one remedy, whether it is absent or different.
    general = None if "const" in schema and "x-rule" in schema else _RULES_BY_KEYWORD.get(fault.keyword)
    return general or str(schema.get("x-rule", "invalid-value"))
