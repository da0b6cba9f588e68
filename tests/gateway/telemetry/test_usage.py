import time

from msgspec.structs import replace

from bundlegate.gateway.telemetry.failures import Failed
from bundlegate.gateway.telemetry.timeline import series, summed
from bundlegate.gateway.telemetry.usage import REMOVED_BUNDLES, UNKNOWN_NAMES, Usage
from bundlegate.protocol.callers import Caller
from bundlegate.sources.failure_reasons import FailureReason
from tests.catalog.admission.judging import admitted
from tests.support.manifests import manifest, tool

[TOOL] = admitted(manifest(tool())).tools


def failed(tool, outcome, text="x"):
    return Failed("tools/call", tool, text, Caller(text), text, outcome, FailureReason("Why."), 0.001, False)


def test_an_hour_is_kept_by_the_minute_with_its_gaps(monkeypatch):
    usage, start = Usage(), 60 * 1000
    for minute in (*range(200), 202, 202):
        monkeypatch.setattr(time, "time", lambda minute=minute: start + 60 * minute + 30)
        usage.count("tools/call", TOOL, "ok", minute / 1000, 60 * minute + 30)
    minutes = usage.view().minutes["test"]
    hour = series(minutes, time.time())
    assert len(minutes) == len(hour) == 60
    assert [each.calls for each in hour[-5:]] == [1, 1, 0, 0, 2]
    assert (hour[0].mean_seconds, hour[-1].mean_seconds) == (0.143, 0.202)
    assert not any(each.calls for each in series(minutes, time.time() + 3600))


def test_flood_of_failures_is_bounded_and_pushes_out_no_other_bundles():
    usage = Usage()
    usage.count_failure(failed(TOOL, "timeout"))
    for _ in range(1000):
        usage.count_failure(failed(None, "unknown_tool", "y" * 10_000))
    failures = usage.view().failures
    assert (len(failures["test"]), len(failures[UNKNOWN_NAMES])) == (1, 25)
    assert len(repr(failures[UNKNOWN_NAMES][0])) < 600


def test_bundles_that_reloads_take_away_keep_their_counts_in_one_place():
    usage = Usage()
    for number in range(100):
        usage.count_failure(failed(replace(TOOL, bundle_id=f"b{number}"), "timeout"))
        usage.keep_only({}, (), ())
    view = usage.view()
    assert list(view.minutes) == list(view.failures) == [REMOVED_BUNDLES]
    assert (summed(view.minutes[REMOVED_BUNDLES]).errors, len(view.failures[REMOVED_BUNDLES])) == (100, 25)
