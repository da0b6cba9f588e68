"""Lists the ways in which one schema can refuse a value that another accepts."""

from dataclasses import dataclass
from typing import Any, Literal

from bundlegate.core.jsontext import Path

RULES = {
    "type-narrowed": "A type that was accepted is refused.",
    "enum-narrowed": "An enum or const leaves out a value that was accepted.",
    "required-added": "A property that could be left out is required, always or together with another.",
    "bound-tightened": "A limit on a number, a length or a count is new or tighter.",
    "multiple-changed": "A multipleOf refuses a number that was accepted.",
    "unique-items-added": "An array may no longer repeat an item.",
    "pattern-changed": "A pattern refuses a string that was accepted.",
    "property-removed": "A declared property is no longer declared, or is forbidden.",
    "object-closed": "An object refuses additional properties that were accepted.",
    "value-forbidden": "A schema that is false stands where a value was accepted.",
    "alternative-removed": "No branch of an anyOf or oneOf takes a value that was accepted.",
    "alternatives-overlap": "A value that was accepted matches several branches of a oneOf.",
    "exclusion-added": "A not excludes a value that was accepted.",
    "constraint-changed": "Another keyword, such as contains or unevaluatedProperties, is new or has changed.",
    "too-complex": "The schemas could not be compared within the step budget.",
}


@dataclass(frozen=True)
class Gap:
    rule: str
    verdict: Literal["breaking", "unproven"]
    path: Path
    """The keyword in the second schema. Only a `property-removed` without a witness points into the first."""
    message: str
    witness: Any = None
    """A whole value that the first schema accepts and the second refuses, if `has_witness`. Fractions are `Decimal`."""
    has_witness: bool = False
