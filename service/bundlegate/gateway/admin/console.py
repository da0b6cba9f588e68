"""Renders the console's pages."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlencode

from litestar import Response

from bundlegate.catalog.diff.change import Change, about, has_witness, marked
from bundlegate.config.result_limits import result_limits
from bundlegate.core.jsontext import encode, unescaped
from bundlegate.core.markdown import revealed
from bundlegate.gateway.admin import words
from bundlegate.gateway.admin.absences import absences, left_out, not_included
from bundlegate.gateway.admin.formatting import (
    byte_size,
    clock,
    duration,
    epoch,
    local,
    mean,
    p95,
    plots_of,
    rough,
    span,
)
from bundlegate.gateway.admin.guard_pages import described, in_order
from bundlegate.gateway.admin.reading import Reading
from bundlegate.gateway.admin.status import newest, status_of
from bundlegate.gateway.admin.stored_work import Listing, oldest_jobs
from bundlegate.gateway.admin.token_costs import costs_of, result_cost, size_of
from bundlegate.gateway.admin.tool_pages import MAX_ROWS, Query, caption_of, details_of, page_of
from bundlegate.gateway.admin.try_form import MAX_FORM_BYTES, Submission
from bundlegate.gateway.telemetry.failures import FAULTS, Failure
from bundlegate.gateway.telemetry.usage import MAX_INTERVENTIONS, CallStats
from bundlegate_contract.config_schema import Auth
from bundlegate_contract.status_schema import BundleStatus, Status

if TYPE_CHECKING:
    from jinja2 import Environment

_TONES = {
    **dict.fromkeys(["critical", "breaking", "error"], "bad"),
    **dict.fromkeys(["warning", "unproven"], "warn"),
    "healthy": "good",
    "compatible": "",  # "compatible" only means that calls are still accepted, so it is not coloured as good.
}
_MAX_FAILURES = 200
_MAX_INCIDENTS = 100


class PageRequest(NamedTuple):
    path: str
    """The path is relative, so that the console also works below a proxy's prefix."""
    parameters: Mapping[str, str]
    refresh_seconds: int = 0
    may_try: bool = False


class View(NamedTuple):
    template: str
    facts: dict[str, Any]
    status_code: int = 200


def render(view_of: Callable[[Reading, Status], View], page_request: PageRequest, reading: Reading) -> Response[bytes]:
    """Renders the page that `view_of`, one of the functions below, describes."""
    status = status_of(reading)
    template, facts, status_code = view_of(reading, status)
    # Jinja's macros put their context in a reference cycle, which would keep a replaced bundle in memory until the next
    # garbage collection. So the templates do not get the entries.
    reading.entries = {}
    concerns = {each.bundle: each for each in reversed(status.attention)}
    facts |= {"reading": reading, "now": reading.now, "status": status, "concerns": concerns}
    text = _templates().get_template(f"{template}.html").render(facts, page_request=page_request)
    return Response(text.encode(), status_code=status_code, media_type="text/html")


def error_page(status_code: int, text: str, depth: int) -> str:
    """`depth` is the number of folders in the request's path, from which the page's links have to lead back."""
    facts = {"status_code": status_code, "text": text, "root": "../" * depth or "./", "max_form_bytes": MAX_FORM_BYTES}
    return _templates().get_template("error.html").render(facts)


@cache
def _templates() -> "Environment":
    # Jinja is imported late, because the console of many gateways is never opened.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    pages = Environment(
        loader=PackageLoader("bundlegate.gateway.admin", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    formatters = (byte_size, clock, duration, epoch, local, mean, p95, rough, span)
    pages.filters.update({formatter.__name__: formatter for formatter in formatters})
    pages.filters.update(caption=caption_of, number="{:,}".format, witness=_witness, revealed=revealed)
    pages.filters.update(counted=words.counted)
    pages.globals.update(marked=marked, random_id=secrets.token_urlsafe)
    pages.globals.update(
        url=_url, max_rows=MAX_ROWS, words=words, tones=_TONES, faults=FAULTS, max_interventions=MAX_INTERVENTIONS
    )
    return pages


def overview(reading: Reading, status: Status) -> View:
    usage = reading.usage
    # Only the newest failure of each tool and outcome is shown, so that a flood of one does not hide the others.
    recent = reversed(newest(chain(*usage.failures.values()), 1000))
    distinct = {(each.tool or each.nearest_tool, each.outcome): each for each in recent}
    facts = {
        "plots": plots_of(chain(*usage.minutes.values()), reading.now),
        "failures": newest(distinct.values(), 5),
        "page": page_of(reading, status, Query(sort="calls"), []),
        "bundles": _worst_first(status),
    }
    return View("overview", facts)


def bundles(reading: Reading, status: Status, bundle_id: str | None) -> View:
    if bundle_id is None:
        return View("bundles", {"bundles": _worst_first(status)})
    if (bundle := next((each for each in status.bundles if each.id == bundle_id), None)) is None:
        return View("missing", {"noun": "bundle", "name": bundle_id}, 404)
    entry, settings = reading.entries[bundle_id], next(each for each in reading.config.bundles if each.id == bundle_id)
    facts = {
        "bundle": bundle,
        "settings": settings,
        "is_refused": entry.sends_faulty_list and bundle.last_attempt and bundle.last_attempt.outcome == "refused",
        "left_out": left_out(entry.serving.placed) if entry.serving else [],
        "not_included": list(not_included(entry.serving.bundle, settings)) if entry.serving else [],
        "periods": [(None, period) for period in reversed(entry.drift_periods) if period.ending],
        "list_size": entry.serving.bundle.list_size() if entry.serving else None,
        "drift": entry.drift.changes if entry.drift else (),
        "plots": plots_of(reading.usage.minutes.get(bundle_id, ()), reading.now),
        "failures": newest(reading.usage.failures.get(bundle_id, ())),
        "page": page_of(reading, status, Query(bundle=bundle_id, sort="calls"), []),
    }
    return View("bundle", facts)


def tools(reading: Reading, status: Status, query: Query, found: list[str]) -> View:
    return View("tools", {"query": query, "page": page_of(reading, status, query, found)})


def tool(reading: Reading, status: Status, name: str, submission: Submission | None = None) -> View:
    copies = reading.copies()
    if (copy := next((copy for copy in copies if name in copy.placed.by_name), None)) is None:
        why = {"submission": submission, "absence": absences(reading).get(name)}
        return View("missing", _facts_about_name(name, reading) | why, 404)
    placed = copy.placed.by_name[name]
    tool, name, drift = placed.tool, placed.tool.name, reading.entries[copy.bundle.id].drift
    stats = reading.usage.by_tool.get((tool.bundle_id, name), CallStats()).copy()
    warnings = known.findings if (known := reading.warnings.get(tool.bundle_id)) else ()
    findings = {(each.rule, each.pointer): each for each in (*copy.bundle.findings, *warnings) if each.tool == name}
    facts = _facts_about_name(name, reading) | {
        "tool": tool,
        "placement": placed.placement,
        "misfits": placed.fit.misfits if placed.fit else (),
        "guards": in_order(described(guard.settings, reading.written) for guard in placed.placement.guards),
        "masked": [each for each in reading.usage.masked_calls if (each.kind, each.name) == ("tool", name)],
        "definition_size": size_of(placed.public),
        "result_cost": result_cost(placed, stats),
        "details": details_of(placed),
        "bundle": next(each for each in status.bundles if each.id == tool.bundle_id),
        "operation": _operation(origin.pointer) if (origin := copy.bundle.origins.get(name)) else None,
        "stats": stats,
        "findings": list(findings.values()),
        "drift": about(name, drift.changes if drift else ()),
        "submission": submission,
        "needs_token": isinstance(reading.config.auth, Auth),
    }
    facts["failures"] = facts["failures"] or list(filter(None, [stats.last_failure]))
    if submission is None or submission.is_draft:
        return View("tool", facts)
    return View("try", facts, 400 if submission.problem else 200)


def failures(reading: Reading, status: Status) -> View:
    usage = reading.usage
    totals = usage.by_bundle({*reading.entries, *usage.retired})
    outcomes = sum((Counter(total.outcomes) for total in totals.values()), Counter[str]())
    outcomes["unknown_tool"] += usage.unknown_tool_calls
    facts = {"failures": newest(chain(*usage.failures.values()), _MAX_FAILURES), "outcomes": +outcomes}
    return View("failures", facts)


def guards(reading: Reading, status: Status) -> View:
    bundles = [copy.placed for copy in reading.copies()]
    entries = (each for it in bundles for each in (*(it.by_name[tool.name] for tool in it.bundle.tools), *it.offers))
    matched = Counter(guard.name for each in entries for guard in each.placement.guards)
    ordered = in_order(described(guard, reading.written) for guard in reading.config.guards)
    rows = [(guard, matched[guard.settings.name]) for guard in ordered]
    return View("guards", {"rows": rows, "misfits": [pair for each in bundles for pair in each.misfits]})


def waiting(reading: Reading, status: Status, listing: Listing) -> View:
    return View("waiting", {"listing": listing, "awaited": oldest_jobs(reading.usage.awaited_jobs)})


def tokens(reading: Reading, status: Status) -> View:
    return View("tokens", {"costs": costs_of(reading), "result_limits": result_limits(reading.config)})


def changes(reading: Reading, status: Status) -> View:
    incidents = [(bundle.id, incident) for bundle in status.bundles for incident in bundle.incidents]
    incidents += [(gone.id, each) for edit in reading.edits for gone in edit.removed for each in gone.incidents]
    incidents.sort(key=lambda pair: pair[1].began_at, reverse=True)
    periods = [(id_, period) for id_, entry in reading.entries.items() for period in entry.drift_periods]
    periods.sort(key=lambda pair: pair[1].began_at, reverse=True)
    return View("changes", {"incidents": incidents[:_MAX_INCIDENTS], "periods": periods[:_MAX_INCIDENTS]})


def _worst_first(status: Status) -> list[BundleStatus]:
    return sorted(status.bundles, key=lambda bundle: ("critical", "warning", "healthy").index(bundle.health))


def _facts_about_name(name: str, reading: Reading) -> dict[str, Any]:
    """Collects what is known about a tool's name, whether or not the tool is served."""
    copies = reading.copies()
    failures: Iterable[Failure] = chain(*reading.usage.failures.values())
    return {
        "noun": "tool",
        "name": name,
        "findings": [each for copy in copies for each in copy.bundle.findings if each.tool == name],
        "failures": newest(each for each in failures if each.tool == name),
        "history": [(each, own) for each in reading.summaries if (own := about(name, each.changes))],
    }


def _operation(pointer: str) -> str | None:
    steps = [unescaped(step) for step in pointer.split("/")]
    return f"{steps[3].upper()} {steps[2]}" if len(steps) == 4 and steps[1] in ("paths", "x-ms-paths") else None


def _witness(change: Change) -> str:
    return revealed(encode(change.witness).decode()) if has_witness(change) else ""


def _url(path: str, given: Mapping[str, Any] | None = None, **changes: Any) -> str:
    query = urlencode({key: value for key, value in {**(given or {}), **changes}.items() if value != ""})
    return f"{path}?{query}" if query else path
