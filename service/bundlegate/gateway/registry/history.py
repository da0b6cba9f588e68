"""Says what each adopted manifest changed, once it is being served."""

import time
from collections import Counter, deque
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from bundlegate.catalog.diff.change import VERDICTS, Change, Verdict, counted, has_witness, new_change, with_texts
from bundlegate.catalog.diff.servers import ServerFacts, server_changes, server_facts
from bundlegate.catalog.diff.texts import excerpts
from bundlegate.catalog.tools import Bundle
from bundlegate.core.jsontext import encode
from bundlegate.core.logs import log, log_exception
from bundlegate.core.markdown import revealed
from bundlegate.core.offload import when_idle
from bundlegate.core.tasks import OnDemandTask
from bundlegate_contract.config_schema import Limits

_MAX_HARMLESS = 20
_MAX_HARMFUL = 100
_MAX_WITNESS_BYTES = 2000
_MAX_CHANGES = 50
_MAX_TEXT = 500
_MAX_EXCERPT = 1000
_BATCH = 20


@dataclass(frozen=True, slots=True)
class Summary:
    at: float
    """When the newer manifest was adopted, in seconds since the epoch."""
    bundle: str
    previous_revision: str | None
    revision: str | None
    adoptions: int
    """More than 1 if manifests came faster than they could be compared."""
    counts: dict[Verdict, int]
    changes: tuple[Change, ...]
    """The worst ones."""
    previous_digest: str
    digest: str

    @property
    def is_harmful(self) -> bool:
        return self.counts["breaking"] + self.counts["unproven"] > 0


@dataclass(frozen=True, slots=True)
class _Step:
    """Texts, because holding a replaced bundle would keep its validators from being released bit by bit."""

    old: bytes
    new: bytes
    names: tuple[Container[str], Container[str]]
    """A text also has the tools that `include` and `exclude` leave out."""
    servers: tuple[ServerFacts | None, ServerFacts | None]
    summary: Summary


class History:
    def __init__(self, limits: Limits) -> None:
        self._harmful: deque[Summary] = deque(maxlen=_MAX_HARMFUL)
        """Apart from the others, so that no number of routine updates pushes one out."""
        self._harmless: deque[Summary] = deque(maxlen=_MAX_HARMLESS)
        self.limits = limits
        self._waiting: dict[str, _Step] = {}
        self._worker = OnDemandTask(self._work)

    @property
    def summaries(self) -> list[Summary]:
        """Oldest first."""
        return sorted([*self._harmful, *self._harmless], key=lambda summary: summary.at)

    def note(self, old: Bundle, new: Bundle) -> None:
        """Returns at once. A bundle has one step waiting at most, which a further manifest extends."""
        servers = server_facts(old), server_facts(new)
        # Other settings may admit the same list anew.
        if (old.text, old.claims.keys(), servers[0]) == (new.text, new.claims.keys(), servers[1]):
            return
        summary = Summary(time.time(), new.id, old.revision, new.revision, 1, {}, (), old.digest, new.digest)
        step = _Step(old.text, new.text, (old.claims, new.claims), servers, summary)
        if earlier := self._waiting.get(new.id):
            span = replace(earlier.summary, at=time.time(), revision=new.revision, digest=new.digest)
            names, servers = (earlier.names[0], new.claims), (earlier.servers[0], servers[1])
            step = _Step(earlier.old, new.text, names, servers, replace(span, adoptions=span.adoptions + 1))
        self._waiting[new.id] = step
        self._worker.wake()

    async def stop(self) -> None:
        await self._worker.stop()

    async def _work(self) -> None:
        while self._waiting:
            step = self._waiting.pop(next(iter(self._waiting)))
            try:
                summary = await self._summarized(step)
            except Exception as error:
                log_exception("comparison_failed", error, bundle=step.summary.bundle)
                continue
            (self._harmful if summary.is_harmful else self._harmless).append(summary)
            log(
                "warning" if summary.is_harmful else "info",
                "manifest_changed",
                bundle=summary.bundle,
                previousRevision=summary.previous_revision,
                revision=summary.revision,
                adoptions=summary.adoptions,
                counts=summary.counts,
                changes=without_witnesses(summary.changes),
            )

    async def _summarized(self, step: _Step) -> Summary:
        counts, changes = await tallied(_changes(step, self.limits))
        return replace(step.summary, counts=counts, changes=changes)


async def tallied(found: Iterator[Change]) -> tuple[dict[Verdict, int], tuple[Change, ...]]:
    """The count of each verdict, and the worst changes. `found` is run on a thread."""
    counts: Counter[Verdict] = Counter()
    kept: list[Change] = []
    # In batches, because the collector and a shutdown both wait for the thread.
    while batch := await when_idle(lambda: [_shortened(change) for change in islice(found, _BATCH)]):
        counts.update(counted(batch))
        kept = sorted([*kept, *batch], key=_rank)[:_MAX_CHANGES]
    return {verdict: counts[verdict] for verdict in VERDICTS}, tuple(kept)


def without_witnesses(changes: Iterable[Change]) -> list[Change]:
    """For the log and the status document, whose readers could not see an invisible character in a text."""
    return [
        _rebuilt(each, each.before and revealed(each.before), each.after and revealed(each.after)) for each in changes
    ]


def _rank(change: Change) -> tuple[bool, int, bool, bool]:
    """A note on a version only follows from another change. New tools must not push a changed text off the list."""
    is_version, is_removal = change.rule.startswith("version-"), change.rule == "tool-removed"
    return is_version, VERDICTS.index(change.verdict), not is_removal, change.before is None


def _shortened(change: Change) -> Change:
    is_kept = has_witness(change) and len(encode(change.witness)) <= _MAX_WITNESS_BYTES
    witness = {"witness": change.witness} if is_kept else {}
    return _rebuilt(change, *excerpts(change.before, change.after, _MAX_EXCERPT), **witness)


def _rebuilt(change: Change, before: str | None, after: str | None, **witness: object) -> Change:
    pointer, message = change.pointer[:_MAX_TEXT], change.message[:_MAX_TEXT]
    return with_texts(new_change(change.rule, change.verdict, change.tool, pointer, message, **witness), before, after)


def _changes(step: _Step, limits: Limits) -> Iterator[Change]:
    from bundlegate.catalog.diff.manifests import (
        manifest_changes,  # a gateway whose manifests stay put needs none of it
    )

    yield from manifest_changes(step.old, step.new, limits, step.names)
    yield from server_changes(*step.servers)
