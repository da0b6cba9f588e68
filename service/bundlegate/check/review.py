"""All that there is to say about one manifest: admission's errors, the warnings, and their places."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from bundlegate.admission.addresses import is_absolute
from bundlegate.admission.manifest import Refusal, Terms, admit
from bundlegate.admission.reading import Unreadable, read_manifest
from bundlegate.catalog.findings import Finding
from bundlegate.catalog.tools import Bundle
from bundlegate.check.credentials import redacted
from bundlegate.check.positions import Position, Positions
from bundlegate.check.rules import Severity
from bundlegate.check.warnings import tools_of, warnings_on
from bundlegate.jsontext import value_at


@dataclass(frozen=True, slots=True)
class Remark:
    """A finding as it is reported, with no credential left in it."""

    severity: Severity
    finding: Finding
    position: Position | None = None

    @classmethod
    def of(cls, severity: Severity, finding: Finding, position: Position | None = None) -> "Remark":
        tool = finding.tool and redacted(finding.tool)
        return cls(
            severity, Finding(finding.rule, redacted(finding.pointer), tool, redacted(finding.message)), position
        )


@dataclass(frozen=True, slots=True)
class Review:
    name: str
    """The source, or in a deployment the bundle's id."""
    remarks: tuple[Remark, ...]
    is_file: bool = False
    notes: tuple[str, ...] = ()
    """What could not be judged."""
    bundle: Bundle | None = None
    """Set if the manifest is admitted."""
    is_bundle: bool = True
    """False for what is said of a configuration itself."""


def errors(findings: Iterable[Finding]) -> tuple[Remark, ...]:
    return tuple(Remark.of("error", finding) for finding in findings)


def review(name: str, text: bytes, terms: Terms, ignored: Collection[str], *, is_file: bool = False) -> Review:
    try:
        document, _ = read_manifest(text, terms.limits)
    except Unreadable as error:
        is_syntax = error.finding.rule == "invalid-json"
        position = Positions(text).of_syntax_error(terms.limits.max_json_depth) if is_syntax else None
        return Review(name, (Remark.of("error", error.finding, position),), is_file)
    verdict = admit(text, terms)
    refusals = verdict.findings if isinstance(verdict, Refusal) else ()
    found: list[tuple[Severity, Finding]] = [("error", finding) for finding in refusals]
    # A field that is refused has to change anyway, but a credential in it still has to be revoked.
    refused = {finding.pointer for finding in refusals}
    found += [
        ("warning", finding)
        for finding in warnings_on(document, terms.limits)
        if finding.rule not in ignored and (finding.pointer not in refused or finding.rule == "credential")
    ]
    positions = Positions(text) if is_file and found else None
    remarks = [Remark.of(severity, f, positions.of(f.pointer) if positions else None) for severity, f in found]
    remarks.sort(key=lambda remark: (remark.severity, remark.position or ()))
    notes = () if terms.addresses.base else _unjudged_endpoints(document)
    return Review(name, tuple(remarks), is_file, notes, verdict if isinstance(verdict, Bundle) else None)


def _unjudged_endpoints(document: Any) -> tuple[str, ...]:
    tools = [tool for _, tool in tools_of(document)]
    endpoints = [value_at(holder, ("endpoint",)) for holder in (document, *tools, *(t.get("_meta") for t in tools))]
    count = sum(isinstance(endpoint, str) and is_absolute(endpoint) for endpoint in endpoints)
    note = (
        f"The origin of an absolute endpoint cannot be judged without --config, and this manifest has {count}. "
        "The gateway refuses one that is neither baseEndpoint's nor in trustedOrigins."
    )
    return (note,) if count else ()
