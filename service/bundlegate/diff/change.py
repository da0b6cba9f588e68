"""One change, and the summary of many."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from msgspec import UNSET

Verdict = Literal["breaking", "unproven", "compatible"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


@dataclass(frozen=True, slots=True)
class Change:
    rule: str
    verdict: Verdict
    tool: str | None
    pointer: str
    """Into the new manifest; into the old one for a tool or an alias that is gone."""
    message: str
    witness: Any = UNSET
    """Encoding leaves out an unset one. Null is a value like any other."""


def worst_first(changes: Iterable[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: VERDICTS.index(change.verdict))


def counted(changes: Iterable[Change]) -> dict[Verdict, int]:
    counts = Counter(change.verdict for change in changes)
    return {verdict: counts[verdict] for verdict in VERDICTS}
