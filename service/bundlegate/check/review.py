"""All that there is to say about one manifest: admission's errors, the warnings, and their places."""

from collections.abc import Collection
from dataclasses import dataclass

from bundlegate.admission.manifest import Terms, admit
from bundlegate.admission.reading import Unreadable, read_manifest
from bundlegate.admission.translation import Translation
from bundlegate.catalog.tools import Bundle
from bundlegate.check.credentials import redacted
from bundlegate.check.positions import Position, Positions
from bundlegate.check.warnings import warnings_on
from bundlegate.findings import Finding


@dataclass(frozen=True, slots=True)
class Review:
    name: str
    """The source, or in a deployment the bundle's id."""
    findings: tuple[Finding, ...]
    is_file: bool = False
    notes: tuple[str, ...] = ()
    """What could not be judged."""
    bundle: Bundle | None = None
    """Set if the manifest is admitted."""
    is_bundle: bool = True
    """False for what is said of a configuration itself."""


def reported(found: Finding, position: Position | None = None) -> Finding:
    """With its position, and with no credential left in it."""
    texts = {
        "pointer": redacted(found.pointer),
        "tool": found.tool and redacted(found.tool),
        "message": redacted(found.message),
    }
    return found.model_copy(update=texts | (position._asdict() if position else {}))


def review(
    name: str, translation: Translation, terms: Terms, ignored: Collection[str], *, is_file: bool = False
) -> Review:
    text = translation.manifest
    try:
        document, _ = read_manifest(text, terms.limits)
    except Unreadable as error:
        is_syntax = error.finding.rule == "invalid-json"
        position = Positions(text).of_syntax_error(terms.limits.max_json_depth) if is_syntax else None
        return Review(name, (reported(error.finding, position),), is_file)
    verdict = admit(translation, terms)
    refusals = verdict.findings
    # A field that is refused has to change anyway, but a credential in it still has to be revoked.
    refused = {each.pointer for each in refusals}
    found = [*refusals] + [
        warning
        for warning in warnings_on(document, terms.limits)
        if warning.rule not in ignored and (warning.pointer not in refused or warning.rule == "credential")
    ]
    positions = Positions(text) if is_file and found else None
    findings = [reported(each, positions.of(each.pointer) if positions else None) for each in found]
    findings.sort(key=lambda each: (each.severity, each.line or 0, each.column or 0))
    return Review(name, tuple(findings), is_file, translation.notes, verdict if isinstance(verdict, Bundle) else None)
