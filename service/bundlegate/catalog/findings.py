"""Why a manifest is refused."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    pointer: str
    """A JSON Pointer into the manifest."""
    tool: str | None
    message: str
