"""Finds the warnings on each adopted manifest, once it is being served."""

import asyncio
import time
from collections.abc import Container, Iterator, Mapping

from bundlegate.catalog.origins import Origin, at_origin
from bundlegate.catalog.tools import Bundle
from bundlegate.findings import Finding
from bundlegate.logs import log_exception
from bundlegate.offload import when_idle
from bundlegate.registry.worker import Worker
from bundlegate_contract.config_schema import Config
from bundlegate_contract.status_schema import Warnings

_KEPT_OF_EACH_RULE = 10
_KEPT_OF_THE_SOURCES = 200  # of each rule that says what was left out
# The collector, an admission and a shutdown all wait for the thread, and requests share the interpreter with it.
# So it works in short slices, and rests as long after each.
_SLICE_SECONDS = 0.002


class Advisor:
    def __init__(self, config: Config) -> None:
        self.warnings: dict[str, Warnings] = {}
        """By bundle id, on the manifest that is served. A bundle is absent until its warnings are known."""
        self.config = config
        self._waiting: dict[str, Iterator[Warnings | None]] = {}
        self._worker = Worker(self._work)

    def note(self, bundle: Bundle) -> None:
        """Returns at once. The work on the bundle's previous manifest is given up."""
        self.warnings.pop(bundle.id, None)
        self._waiting.pop(bundle.id, None)
        # The text alone, because holding a bundle would keep its validators from being released bit by bit.
        published = bundle.claims if bundle.not_included else None
        self._waiting[bundle.id] = _steps(bundle.text, bundle.findings, bundle.origins, published, self.config)
        self._worker.wake()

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
    config: Config,
) -> Iterator[Warnings | None]:
    """None after each tool, and at last the result."""
    from bundlegate.advice.warnings import Tally, warnings_on  # on the thread, so that the start does not wait for it

    tally = Tally(_KEPT_OF_EACH_RULE)
    for warnings in warnings_on(text, config.limits, config.max_timeout_millis):
        tally.add(each for each in warnings if published is None or _matters(each, published))
        yield None
    own = Tally(_KEPT_OF_THE_SOURCES)
    own.add(of_source)
    findings = [*own.kept, *(at_origin(found, origins) for found in tally.kept)]
    yield Warnings(counts=dict(own.counts + tally.counts), findings=findings)


def _matters(warning: Finding, published: Container[str]) -> bool:
    """A manifest's text has its excluded tools too. It goes to Redis whole, so a credential in one still counts."""
    return warning.tool is None or warning.tool in published or warning.rule == "credential"
