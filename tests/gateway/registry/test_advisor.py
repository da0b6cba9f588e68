import asyncio
import threading

from bundlegate.catalog.advice import warnings
from bundlegate.gateway.registry.advisor import Advisor
from tests.catalog.admission.judging import admitted, config_of
from tests.cli.check.running import clean
from tests.support.manifests import manifest
from tests.support.waiting import eventually


def test_warnings_are_found_off_the_loop_and_never_shown_for_a_replaced_manifest(monkeypatch):
    begun, replaced, original = threading.Event(), threading.Event(), warnings.warnings_on

    def held_up(*arguments):
        begun.set()
        assert replaced.wait(20)
        return original(*arguments)

    async def run():
        advisor = Advisor(config_of(maxTimeoutMillis=20_000))
        advisor.note(admitted(manifest(clean("a.b"))))
        assert await asyncio.to_thread(begun.wait, 20)
        advisor.note(admitted(manifest(clean(meta={"timeoutMillis": 20_001}))))
        replaced.set()
        await asyncio.to_thread(eventually, lambda: advisor.warnings)
        await advisor.stop()
        return advisor.warnings["test"].counts

    monkeypatch.setattr(warnings, "warnings_on", held_up)
    assert asyncio.run(run()) == {"timeout-over-cap": 1}
