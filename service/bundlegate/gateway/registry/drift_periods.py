"""Remembers when the live source of a pinned bundle differed from the pinned copy, and why that ended."""

from typing import Literal, NamedTuple

from bundlegate.catalog.diff.change import Change
from bundlegate.gateway.registry.drift import Drift

_MAX_PERIODS = 10
Ending = Literal["reverted", "changed-again", "pinned-again", "unpinned"]


class DriftPeriod(NamedTuple):
    began_at: float
    pinned_digest: str
    revision: str | None
    change_count: int
    changes: tuple[Change, ...]
    """The worst of the changes."""
    ended_at: float | None = None
    ending: Ending | None = None


Periods = tuple[DriftPeriod, ...]
"""They are sorted oldest first, and only the last one can still be open."""


def periods_after(periods: Periods, drift: Drift, pinned_digest: str, now: float) -> Periods:
    """Returns the periods after one more comparison. A refused list was not compared, so it changes nothing."""
    if drift.refusal:
        return periods
    count = sum(drift.counts.values())
    if periods and (last := periods[-1]).ended_at is None:
        if last.pinned_digest != pinned_digest:
            periods = ended(periods, "pinned-again", now)
        elif (last.change_count, last.changes) == (count, drift.changes):
            return periods
        else:
            periods = ended(periods, "changed-again" if drift.changes else "reverted", now)
    if not drift.changes:
        return periods
    return (*periods, DriftPeriod(now, pinned_digest, drift.revision, count, drift.changes))[-_MAX_PERIODS:]


def ended(periods: Periods, ending: Ending, now: float) -> Periods:
    return tuple(each if each.ending else each._replace(ended_at=now, ending=ending) for each in periods)
