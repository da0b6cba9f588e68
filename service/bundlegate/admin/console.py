"""Renders the console's one page."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlencode

from bundlegate.admin.reading import Reading
from bundlegate.admin.status import status_of
from bundlegate.admin.tool_list import Query, page_of
from bundlegate.admission.projection import root_type
from bundlegate.catalog.tools import Tool
from bundlegate.jsontext import encode, verbatim
from bundlegate.schemas.parameters import Row, parameter_rows
from bundlegate.schemas.public_fields import further_fields, title_of
from bundlegate.telemetry.timeline import BUCKET_SECONDS
from bundlegate_contract.status_schema import BundleStatus

if TYPE_CHECKING:
    from jinja2 import Environment

_MAX_ROWS = 100
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


class Details(NamedTuple):
    title: str
    description: str
    parameters: list[Row]
    result_type: str | None
    """None without an outputSchema."""
    result_fields: list[Row]
    further: list[tuple[str, str]]


class Console:
    """For one thread at a time."""

    @cached_property
    def _pages(self) -> "Environment":
        from jinja2 import Environment, PackageLoader, StrictUndefined  # many a gateway's console is never opened

        pages = Environment(
            loader=PackageLoader("bundlegate.admin", "pages"),
            autoescape=True,
            undefined=StrictUndefined,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        pages.filters.update(
            age=_age, duration=_duration, details=_details, health=_health, moment=_moment, number="{:,}".format
        )
        pages.globals.update(link=_link, max_rows=_MAX_ROWS, slowest_bucket=BUCKET_SECONDS[-1])
        return pages

    def render(self, reading: Reading, query: Query, found: list[str]) -> bytes:
        status = status_of(reading)
        page = page_of(reading, status, query, found)
        totals = list(reading.usage.by_bundle(reading.entries).values())
        # Jinja's macros put their context in a cycle, which would keep a replaced bundle until the next collection.
        reading = replace(reading, entries={})
        template = self._pages.get_template("console.html")
        return template.render(reading=reading, status=status, query=query, page=page, totals=totals).encode()


def _health(bundle: BundleStatus) -> tuple[str, str]:
    """A tone and a label."""
    outcome = bundle.last_attempt.outcome if bundle.last_attempt else None
    if bundle.serving is None:
        return ("bad", "Not served") if outcome in ("refused", "failed") else ("warn", "Waiting")
    if bundle.stale:
        return "bad", "Stale"
    if bundle.waiting or outcome == "refused":
        return "warn", "Update refused"
    if bundle.pin and bundle.pin.changes:
        return "warn", "Drifted"
    if outcome == "failed":
        return "warn", "Fetch failed"
    return ("warn", "Breaker open") if bundle.open_breakers else ("good", "Healthy")


def _details(tool: Tool) -> Details:
    public = verbatim(tool.public)
    output = public.get("outputSchema")
    further = [
        (name, value if isinstance(value, str) else encode(value).decode()) for name, value in further_fields(public)
    ]
    kind, fields = (None, []) if output is None else (root_type(output), _rows(output))
    return Details(title_of(public), public.get("description", ""), _rows(public["inputSchema"]), kind, fields, further)


def _rows(schema: dict[str, Any]) -> list[Row]:
    """One more than is shown, if there are more."""
    return list(islice(parameter_rows(schema), _MAX_ROWS + 1))


def _link(query: Query, **changes: Any) -> str:
    values = query._replace(**changes)._asdict()
    return f"?{urlencode({key: value for key, value in values.items() if value != Query._field_defaults[key]})}#tools"


def _age(seconds: float) -> str:
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), ("s", 1))
    return f"{max(0, int(seconds / size))} {unit} ago"


def _duration(seconds: float) -> str:
    if seconds < 0.01:
        return f"{round(seconds * 1000, 1):g} ms"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{round(seconds, 1):g} s"


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
