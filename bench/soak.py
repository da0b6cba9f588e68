"""Puts one gateway through all that could make it keep memory, and fails if it does."""

import json
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from bench.mixed import HURRIED_MILLIS, KINDS, MCP_KINDS, Caller, as_result, is_limit, mixed_gateway, start_sources
from bench.rig import POD_MEGABYTES, Rig
from bench.sizes import decimals, korean_text
from tests.support.gateway import ERAS, LEGACY, STATELESS
from tests.support.waiting import eventually

SLACK_MEGABYTES = 30
"""The level after the rest may be this much above the first. Python keeps some freed memory in half-used arenas."""
_REST_SECONDS = 32  # a worker leaves after 20 idle seconds, and the heap is trimmed every 10
_OVERSIZE_BYTES = 17_000_000
_DOWN_KINDS = ("service", "rest", "stateless", "sessions", "sse")


class Soak:
    """Each phase is a method that yields the outcomes of its calls, and stops the benchmark at a wrong one."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._reply_bytes = rig.scaled(15_000_000)
        for name, size in (("large", self._reply_bytes), ("oversize", _OVERSIZE_BYTES)):
            rig.write(name, json.dumps("x" * size))
            rig.write(f"{name}-result", as_result("x" * size))
        self._numbers = json.dumps(decimals(rig.scaled(10_000_000)))
        self._text = json.dumps(korean_text(rig.scaled(10_000_000)), ensure_ascii=False)
        (_, bundles), (doomed, down) = start_sources(rig), start_sources(rig, "down_")
        tokens = [f"token-{number}" for number in range(rig.scaled(20, least=2))]
        self.server = mixed_gateway(
            rig,
            bundles=[*(bundles[kind] for kind in KINDS), *(down[kind] for kind in _DOWN_KINDS)],
            auth={"tokens": [{"subject": token, "token": token} for token in tokens]},
            circuitBreaker={"failures": 1000},  # an open breaker would spare the gateway the failures
        )
        doomed.process.kill()
        self._callers = {era: [Caller(self.server, era, token) for token in tokens] for era in ERAS}

    def small_calls(self) -> Iterator[str]:
        for caller, kind in self._each_era(KINDS):
            for _ in range(self._rig.scaled(50, least=2)):
                yield _expect("served", caller.call(f"{kind}_work").outcome())

    def large_bodies(self) -> Iterator[str]:
        for caller, kind in self._each_era(KINDS):
            yield _expect("served", caller.call(f"{kind}_work", self._numbers).outcome())
            yield _expect("served", self._large_reply(caller, kind))

    def answered_questions(self) -> Iterator[str]:
        for caller, kind in self._each_era(MCP_KINDS):
            yield _expect("served", caller.call(f"{kind}_work", self._text, ask=True).outcome())

    def failures(self) -> Iterator[str]:
        invalid, oversize = self._numbers[:-1] + ',"no number"]', json.dumps("x" * _OVERSIZE_BYTES)
        for caller, kind in self._each_era(KINDS):
            late = caller.call(f"{kind}_hurried", self._text, seconds=2)
            yield _expect("timeout", "timeout" if b"%d ms" % HURRIED_MILLIS in late.body else late.outcome())
            reply = caller.call(f"{kind}_work", reply=_file("oversize", kind))
            yield _expect("`maxReplyBytes`", reply.outcome())
        for caller, kind in self._each_era(("service",)):
            yield _expect("invalid", caller.call(f"{kind}_work", invalid).outcome())
            yield _expect("HTTP 413", caller.call(f"{kind}_work", oversize).outcome())

    def sources_that_are_down(self) -> Iterator[str]:
        for (caller, kind), _ in product(self._each_era(_DOWN_KINDS), range(self._rig.scaled(3))):
            reply = caller.call(f"down_{kind}_work", self._text)
            yield _expect("failed", "failed" if b'"isError":true' in reply.body else reply.outcome())

    def reloads(self) -> Iterator[str]:
        """Each reload changes how every source is reached, while a large call to each is under way."""
        config, caller = json.loads(self.server.config.read_bytes()), self._callers[LEGACY][0]
        config["bundles"] = config["bundles"][: len(KINDS)]
        for number in range(1, self._rig.scaled(3) + 1):
            for bundle in config["bundles"]:
                bundle |= {"env" if "command" in bundle else "headers": {"Revision": str(number)}}
            with ThreadPoolExecutor(len(KINDS)) as pool:
                calls = [pool.submit(caller.call, f"{kind}_work", self._text, seconds=1) for kind in KINDS]
                self._rig.publish(self.server.config.name, config)
                self.server.process.send_signal(signal.SIGHUP)
                eventually(lambda count=number: self.server.log.read_text().count('"config_reloaded"') >= count, 60)
            yield from (_expect("served", call.result().outcome(), or_limit=True) for call in calls)

    def large_replies_in_a_row(self) -> Iterator[str]:
        """The gateway holds each request open, because a server of the older era could ask this caller."""
        for _ in range(self._rig.scaled(100, least=2)):
            yield _expect("served", self._large_reply(self._callers[STATELESS][0], "sessions"))

    def large_replies_at_once(self) -> Iterator[str]:
        calls = list(product(self._callers[LEGACY], ("sse", "stdio_sessions"))) * 2
        with ThreadPoolExecutor(len(calls)) as pool:
            for outcome in pool.map(lambda call: self._large_reply(*call, seconds=2), calls):
                yield _expect("served", outcome, or_limit=True)

    def sessions_left_idle_after_a_large_reply(self) -> Iterator[str]:
        for caller, kind in product(self._callers[LEGACY], ("sse", "stdio_sessions")):
            yield _expect("served", self._large_reply(caller, kind))

    def abandoned_questions(self) -> Iterator[str]:
        for (caller, kind), _ in product(self._each_era(MCP_KINDS), range(self._rig.scaled(6))):
            reply = caller.call(f"{kind}_work", self._text, ask=True, answers=False)
            yield _expect("asked", reply.outcome(), or_limit=True)
        self._rig.write("give-up", "")

    def _each_era(self, kinds: tuple[str, ...]) -> Iterator[tuple[Caller, str]]:
        """The two eras use different tokens, because a program cannot tell two clients of one caller apart."""
        return product((self._callers[LEGACY][0], self._callers[STATELESS][1]), kinds)

    def _large_reply(self, caller: Caller, kind: str, **arguments: object) -> str:
        return caller.call(f"{kind}_work", reply=_file("large", kind), **arguments).outcome(self._reply_bytes)


PHASES: tuple[Callable[[Soak], Iterator[str]], ...] = (
    Soak.small_calls,
    Soak.large_bodies,
    Soak.answered_questions,
    Soak.failures,
    Soak.sources_that_are_down,
    Soak.reloads,
    Soak.large_replies_in_a_row,
    Soak.large_replies_at_once,
    Soak.sessions_left_idle_after_a_large_reply,
    Soak.abandoned_questions,
)


def _file(name: str, kind: str) -> str:
    return f"{name}-result" if kind in MCP_KINDS else name


def _expect(wanted: str, outcome: str, *, or_limit: bool = False) -> str:
    if outcome != wanted and not (or_limit and is_limit(outcome)):
        raise SystemExit(f"The outcome of a call should have been `{wanted}`, and was: {outcome}")
    return outcome


def soak_rows(rig: Rig) -> tuple[list[list[str]], list[str]]:
    """Returns a row for each phase and for the rest, and a sentence for each way in which the gateway failed."""
    soak, rows, faults, level = Soak(rig), [], [], None
    usage = soak.server.usage
    for phase in PHASES:
        name = phase.__name__.replace("_", " ")
        usage.reset_peak()
        try:
            outcomes = ", ".join(f"{count} {outcome}" for outcome, count in Counter(phase(soak)).items())
        except SystemExit as wrong:
            faults.append(f"In the phase of {name}: {wrong}")
            outcomes = "wrong"
        level = level or usage.megabytes()
        rows.append([name, outcomes, f"{usage.peak_megabytes():,.0f}", f"{usage.megabytes():,.0f}"])
        if usage.peak_megabytes() > POD_MEGABYTES:
            faults.append(f"In the phase of {name}, memory passed the pod's limit of {POD_MEGABYTES:,.0f} MB.")
    deadline = time.monotonic() + _REST_SECONDS
    while time.monotonic() < deadline and not (rig.smoke and usage.megabytes() < level + SLACK_MEGABYTES):
        time.sleep(0.2)
    rows.append(["after a rest", "", "", f"{usage.megabytes():,.0f}"])
    if soak.server.process.poll() is not None:
        faults.append("The gateway has exited.")
    elif usage.megabytes() > level + SLACK_MEGABYTES:
        faults.append(f"Memory stayed at {usage.megabytes():,.0f} MB after a rest, and had been {level:,.0f} MB.")
    return rows, faults
