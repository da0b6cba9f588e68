"""Finds the warnings on each adopted manifest, once it is being served."""

import asyncio
import hashlib
import time
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from bundlegate.catalog.origins import Origin, at_origin
from bundlegate.catalog.tools import Bundle
from bundlegate.config.deadlines import deadlines_of
from bundlegate.core.findings import Finding
from bundlegate.core.logs import log_exception
from bundlegate.core.offload import when_idle
from bundlegate.gateway.registry.worker import Worker
from bundlegate_contract.config_schema import Config, Limits
from bundlegate_contract.status_schema import Warnings

_KEPT_OF_EACH_RULE = 10
_KEPT_OF_THE_SOURCES = 200  # of each rule that says what was left out
# The collector, an admission and a shutdown all wait for the thread, and requests share the interpreter with it.
# So it works in short slices, and rests as long after each.
_SLICE_SECONDS = 0.002


_Counts = tuple[tuple[tuple[str, str | None], int], ...]
"""Of one tool's warnings, by their rule and their tool."""


@dataclass(slots=True)
class _Counted:
    """What the last finished search of a bundle found, so that the next need not read the same tools again."""

    premises: object = None
    by_digest: dict[bytes, _Counts] = field(default_factory=dict)


class Advisor:
    def __init__(self, config: Config) -> None:
        self.warnings: dict[str, Warnings] = {}
        """By bundle id, on the manifest that is served. A bundle is absent until its warnings are known."""
        self.config = config
        self._waiting: dict[str, Iterator[Warnings | None]] = {}
        self._counted: dict[str, _Counted] = {}
        self._worker = Worker(self._work)

    def note(self, bundle: Bundle) -> None:
        """Returns at once. The work on the bundle's previous manifest is given up."""
        self.warnings.pop(bundle.id, None)
        self._waiting.pop(bundle.id, None)
        # The text alone, because holding a bundle would keep its validators from being released bit by bit.
        published = bundle.claims if bundle.not_included else None
        counted = self._counted.setdefault(bundle.id, _Counted())
        settings = next(each for each in self.config.bundles if each.id == bundle.id)
        premises = self.config.limits, deadlines_of(settings, self.config).cap_millis
        self._waiting[bundle.id] = _steps(bundle.text, bundle.findings, bundle.origins, published, premises, counted)
        self._worker.wake()

    def forget(self, bundle_id: str) -> None:
        self.warnings.pop(bundle_id, None)
        self._counted.pop(bundle_id, None)

    async def stop(self) -> None:
        await self._worker.stop()

    async def _work(self) -> None:
        while self._waiting:
            await asyncio.sleep(_SLICE_SECONDS)
            bundle_id, steps = next(iter(self._waiting.items()))
            try:
                if (warnings := await when_idle(_advanced, steps)) is None:
                    continue
            except Exception as error:
                log_exception("warnings_failed", error, bundle=bundle_id)
                warnings = None
            if self._waiting[bundle_id] is steps:
                del self._waiting[bundle_id]
                if warnings:
                    self.warnings[bundle_id] = warnings


def _advanced(steps: Iterator[Warnings | None]) -> Warnings | None:
    deadline = time.monotonic() + _SLICE_SECONDS
    return next(result for result in steps if result or time.monotonic() > deadline)


def _steps(
    text: bytes,
    of_source: tuple[Finding, ...],
    origins: Mapping[str, Origin],
    published: Container[str] | None,
    premises: tuple[Limits, int],
    counted: _Counted,
) -> Iterator[Warnings | None]:
    """None after each tool, and at last the result. `premises` are the limits and the cap on a call's deadline."""
    from bundlegate.catalog.advice.warnings import (  # on the thread, so that the start does not wait for it
        Tally,
        warnings_on,
    )

    tally = Tally(_KEPT_OF_EACH_RULE)
    earlier = counted.by_digest if counted.premises == premises else {}
    found: dict[bytes, _Counts] = {}

    def unless_counted(tool_text: bytes, warnings: Iterator[Finding]) -> Iterable[Finding]:
        """A known tool is read again only if one of its warnings is to be shown."""
        digest = hashlib.sha256(tool_text).digest()
        if (counts := earlier.get(digest)) is not None:
            mattering = [(rule, count) for (rule, tool), count in counts if _matters(rule, tool, published)]
            if not any(tally.has_room_for(rule) for rule, _ in mattering):
                for rule, count in mattering:
                    tally.counts[rule] += count
                found[digest] = counts
                return ()
        listed = list(warnings)
        found[digest] = tuple(Counter((each.rule, each.tool) for each in listed).items())
        return listed

    for warnings in warnings_on(text, *premises, unless_counted):
        tally.add(each for each in warnings if _matters(each.rule, each.tool, published))
        yield None
    counted.premises, counted.by_digest = premises, found
    own = Tally(_KEPT_OF_THE_SOURCES)
    own.add(of_source)
    findings = [*own.kept, *(at_origin(found, origins) for found in tally.kept)]
    yield Warnings(counts=dict(own.counts + tally.counts), findings=findings)


def _matters(rule: str, tool: str | None, published: Container[str] | None) -> bool:
    """A manifest's text has its excluded tools too. It goes to Redis whole, so a credential in one still counts."""
    return published is None or tool is None or tool in published or rule == "credential"
