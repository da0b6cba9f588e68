"""Why a call failed, for the audit line and the console. A cause repeats nothing that the caller wrote."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bundlegate.catalog.tools import Tool
from bundlegate.core.jsontext import encode
from bundlegate.schemas.faults import Fault

_MAX_FIELDS = 10
_MAX_STEPS = 8
_MAX_NAME_LENGTH = 100
_VERBS = {
    "required": "is missing",
    "type": "has the wrong type",
    "pattern": "does not match its pattern",
    "format": "is not in the right format",
    "minLength": "is too short",
    "maxLength": "is too long",
    "minItems": "has too few items",
    "maxItems": "has too many items",
    "uniqueItems": "has an item twice",
    "anyOf": "fits none of its alternatives",
    "oneOf": "does not fit exactly one of its alternatives",
    **dict.fromkeys(["enum", "const"], "is not an allowed value"),
    **dict.fromkeys(["minimum", "exclusiveMinimum"], "is too small"),
    **dict.fromkeys(["maximum", "exclusiveMaximum"], "is too large"),
    **dict.fromkeys(["additionalProperties", "unevaluatedProperties"], "is not a field of this tool"),
}
_DETAILS = re.compile(r"""[:\n"]| \(""")


class FailureReason(NamedTuple):
    reason: str
    status: int | None = None
    """Of the service's HTTP reply."""
    fields: tuple[str, ...] = ()


def gist(problem: str) -> str:
    """Without the details, which may quote a reply, and so whatever the service has echoed."""
    return _DETAILS.split(problem, maxsplit=1)[0].rstrip(". ")


def of_faults(tool: Tool, faults: Sequence[Fault]) -> FailureReason:
    broken = {_field(tool, fault): fault.keyword for fault in faults[:_MAX_FIELDS]}
    clauses = (f"{field or 'the whole value'} {_verb(keyword)}" for field, keyword in broken.items())
    return FailureReason(f"Invalid arguments: {'; '.join(clauses)}.", None, tuple(filter(None, broken)))


def _verb(keyword: str) -> str:
    return _VERBS.get(keyword) or (f"does not meet the schema's {keyword}" if keyword else "is not accepted")


def _field(tool: Tool, fault: Fault) -> str:
    """The key of a map, or a stray member, is the caller's text. So a name counts only if the tool has it too."""
    steps = []
    for depth, step in enumerate(fault.path[:_MAX_STEPS], 1):
        if isinstance(step, int):
            steps.append("[]")
            continue
        is_from_schema = fault.keyword == "required" and depth == len(fault.path)
        is_known = len(step) <= _MAX_NAME_LENGTH and (is_from_schema or encode(step) + b":" in tool.public)
        steps.append(f".{step}" if is_known else ".*")
    return "".join(steps).removeprefix(".")[: 2 * _MAX_NAME_LENGTH]
