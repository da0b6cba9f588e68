"""Makes, sorts and counts changes."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, get_args

from bundlegate.core.credential_text import redacted
from bundlegate.core.jsontext import encode
from bundlegate_contract.diff_report_schema import Change
from bundlegate_contract.verdict_schema import Verdict

__all__ = ["VERDICTS", "Change", "Verdict", "counted", "has_witness", "new_change", "with_texts", "worst_first"]

VERDICTS: tuple[Verdict, ...] = get_args(Change.model_fields["verdict"].annotation)


def new_change(rule: str, verdict: Verdict, tool: str | None, pointer: str, message: str, **witness: Any) -> Change:
    return Change(rule=rule, verdict=verdict, tool=tool, pointer=pointer, message=message, **witness)


def with_texts(change: Change, before: Any, after: Any) -> Change:
    """Adds the two versions of what a model or a person reads. None stands for a version that does not exist."""
    texts = {
        key: redacted(value if isinstance(value, str) else encode(value).decode())
        for key, value in (("before", before), ("after", after))
        if value is not None
    }
    return change.model_copy(update=texts)


def has_witness(change: Change) -> bool:
    """A witness is a value that shows the break. It can be null, so only whether the field was set tells."""
    return "witness" in change.model_fields_set


def worst_first(changes: Iterable[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: VERDICTS.index(change.verdict))


def counted(changes: Iterable[Change]) -> dict[Verdict, int]:
    counts = Counter(change.verdict for change in changes)
    return {verdict: counts[verdict] for verdict in VERDICTS}
