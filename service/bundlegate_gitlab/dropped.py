"""GitLab leaves out of a change whatever its user may not set, and reports success. These name what it left out."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from bundlegate.core import jsontext
from bundlegate_gitlab.results import Json

_CAUSES = "The token's user may lack the permission, or the tier, the item's type or a setting may not allow it."


def differing(**pairs: tuple[Any, Any]) -> Iterator[str]:
    """Each pair is what was asked for, or None if nothing was, and what GitLab now has."""
    for name, (asked, saved) in pairs.items():
        if asked is not None and asked != saved:
            yield f"GitLab did not set {name} to {_text(asked)}: it is {_text(saved)}."


def members(
    name: str,
    saved: Collection[Any],
    *,
    exactly: Collection[Any] | None = None,
    added: Iterable[Any] = (),
    removed: Collection[Any] = (),
) -> Iterator[str]:
    """For a list that was replaced, added to or removed from. In GitLab a removal wins over an addition."""
    added = list(added)
    if missing := [each for each in (*(exactly or ()), *added) if each not in saved and each not in removed]:
        yield f"GitLab did not add {_text(missing)} to {name}."
    if kept := [each for each in saved if each in removed or (exactly is not None and each not in (*exactly, *added))]:
        yield f"GitLab did not remove {_text(kept)} from {name}."


def label_names(labels: Iterable[str] | None) -> list[str]:
    """As the REST API reads them: it splits even the items of an array at commas."""
    return [name for label in labels or () for part in label.split(",") if (name := part.strip())]


def warnings(*groups: Iterable[str]) -> Json:
    found = [warning for group in groups for warning in group]
    return {"warnings": [*found, _CAUSES]} if found else {}


def _text(value: Any) -> str:
    return jsontext.encode(value).decode()
