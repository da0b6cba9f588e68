"""One bad field of a value. No sentence repeats the value."""

from dataclasses import dataclass, field

from bundlegate.core.jsontext import Path, dotted
from bundlegate.schemas.walking import Schema

MASK = "the value"
"""Give this to a validator as `mask`, so that its messages leave out the instance."""
_MAX_PLACE_LENGTH = 200


@dataclass(frozen=True, slots=True)
class Fault:
    path: Path
    keyword: str
    problem: str
    """Continues a sentence that starts with the field's name."""
    schema: Schema = field(default_factory=dict, compare=False)
    """The subschema that has the keyword."""


TOO_COSTLY = Fault(
    (),
    "",
    "takes more work to check than is allowed for its size (the validation work limit). "
    "Use fewer, shorter or less deeply nested values",
)
UNNAMED = Fault((), "", "does not match, and naming the field would pass the validation work limit")


def place(path: Path) -> str:
    """Cut short, since a caller chooses the names."""
    whole = dotted(step[: _MAX_PLACE_LENGTH + 1] if isinstance(step, str) else step for step in path)
    return whole if len(whole) <= _MAX_PLACE_LENGTH else f"{whole[:100]}…{whole[-100:]}"
