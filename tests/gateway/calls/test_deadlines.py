"""Which deadline a call has, and how progress extends it."""

import itertools
import time

import pytest

from bundlegate.config.deadlines import deadlines_of
from bundlegate.config.loading import config_of
from tests.support.gateway import text_of
from tests.support.manifests import manifest, tool
from tests.support.streaming import progress, result, streamed

DEFAULT, CAP = "defaultTimeoutMillis", "maxTimeoutMillis"
SLOW_TOOL = {"overrides": {"export": {"timeoutMillis": 120_000}}}


@pytest.mark.parametrize(
    ("top", "own", "expected"),
    [
        ({}, {}, (10_000, 30_000)),
        ({DEFAULT: 600_000}, {}, (600_000, 600_000)),
        ({DEFAULT: 600_000, CAP: 60_000}, {}, (60_000, 60_000)),
        ({CAP: 5000}, {}, (5000, 5000)),
        ({}, {DEFAULT: 90_000}, (90_000, 90_000)),
        ({CAP: 20_000}, {DEFAULT: 90_000}, (90_000, 90_000)),
        ({CAP: 20_000}, {CAP: 300_000}, (10_000, 300_000)),
        ({DEFAULT: 600_000}, {CAP: 2000}, (2000, 2000)),
        ({}, SLOW_TOOL, (10_000, 120_000)),
        ({CAP: 20_000}, SLOW_TOOL, (10_000, 20_000)),
    ],
)
def test_only_a_cap_that_was_set_shortens_a_deadline_that_was_set(top, own, expected):
    config = config_of({"bundles": [{"id": "a", "openapiUrl": "http://a/doc", **own}], **top})
    assert deadlines_of(config.bundles[0], config) == expected


def working(steps):
    """Reports progress ten times a second."""
    pairs = ((lambda _: time.sleep(0.1), progress(number)) for number in range(steps))
    return streamed(*itertools.chain.from_iterable(pairs), result("finished"))


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.service(manifest(tool("usual"), tool("fixed", meta={"timeoutMillis": 700})))


@pytest.fixture(scope="module")
def gateway(module_lab, service):
    return module_lab.gateway(service.bundle(**{DEFAULT: 800, CAP: 4000}))


def test_progress_starts_the_default_deadline_again_though_the_caller_did_not_ask_for_it(gateway, service):
    service.routes["/tools/usual"] = working(15)
    assert text_of(gateway.call("usual")) == "finished"


def test_progress_does_not_pass_the_cap(gateway, service):
    service.routes["/tools/usual"] = working(100)
    assert "(timeout: 4000 ms), by the setting maxTimeoutMillis" in text_of(gateway.call("usual"))


def test_call_that_falls_silent_ends_at_the_default_deadline(gateway, service):
    service.routes["/tools/usual"] = streamed(progress(1), lambda _: time.sleep(3), result())
    assert "(timeout: 800 ms), by the setting defaultTimeoutMillis" in text_of(gateway.call("usual"))


def test_deadline_that_a_tool_declares_is_not_extended(gateway, service):
    service.routes["/tools/fixed"] = working(30)
    assert "(timeout: 700 ms)" in text_of(gateway.call("fixed"))
