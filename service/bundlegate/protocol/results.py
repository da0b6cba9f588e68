"""What a call comes to, before it is written for a protocol version."""

from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Result:
    content: list[dict[str, Any]]
    outcome: str = "ok"
    """One word for the log. Any but "ok" is an error."""
    structured: Any = None


def failure(outcome: str, text: str) -> Result:
    return Result([text_block(text)], outcome)


def text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}
