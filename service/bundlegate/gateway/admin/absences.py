"""Explains each tool that a source has, or had, but that the gateway does not serve, and says how to serve it."""

import glob
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from bundlegate.catalog.admission.bundles import DROPPED, OVERLAY_UNMATCHED
from bundlegate.catalog.admission.selection import MATCHES_NOTHING
from bundlegate.catalog.admission.withholding import CREDENTIAL_READ, WITHHOLDING
from bundlegate.catalog.matches import Candidate, Setting
from bundlegate.catalog.policy import PlacedBundle
from bundlegate.catalog.tools import Bundle
from bundlegate.core.findings import Finding
from bundlegate.core.jsontext import encode
from bundlegate.gateway.admin.reading import Reading
from bundlegate.gateway.registry.state import BundleState
from bundlegate_contract.config_schema import BundleConfig

_MAX_ENTRIES_REPEATED = 5


class Absence(NamedTuple):
    bundle_id: str
    name: str
    label: str
    reason: str
    fix: str
    line: str = ""
    """What to write in the configuration. `fix` introduces it."""
    route: str = ""
    own_name: str = ""
    """The name without the bundle's prefix, where the source has no prefix of its own."""


def absences(reading: Reading) -> dict[str, Absence]:
    """Gives each absent tool by its name. Where several reasons hold, it gives the one to deal with first."""
    copies = reading.copies()
    pairs = [(settings, reading.entries[settings.id]) for settings in reading.config.bundles]
    found: dict[str, Absence] = {}
    for absence in chain(
        *(_of_served_list(entry.serving.placed, settings) for settings, entry in pairs if entry.serving),
        *(_of_updates(settings.id, entry) for settings, entry in pairs),
        _removed(reading),
    ):
        found.setdefault(absence.name, absence)
    served = {name for copy in copies for name in copy.placed.by_name}
    return {name: absence for name, absence in found.items() if name not in served}


def left_out(placed: PlacedBundle) -> list[Finding]:
    """Gives the findings that say why tools are left out for a fault."""
    bundle, others = placed.bundle, (DROPPED, MATCHES_NOTHING, OVERLAY_UNMATCHED, *WITHHOLDING)
    findings = (each for each in bundle.findings if each.rule not in others and each.tool not in bundle.withheld)
    return [each for each in findings if each.tool not in placed.by_name] if bundle.left_out else []


def disabled(bundle: Bundle) -> Iterator[Absence]:
    fix = "To serve it, the source must stop setting _meta.enabled to false."
    return (Absence(bundle.id, name, "disabled", "Its source has disabled it.", fix) for name in bundle.disabled)


def not_included(bundle: Bundle, settings: BundleConfig) -> Iterator[Absence]:
    candidates, withheld = {each.name: each for each in bundle.matches.candidates}, set(bundle.withheld)
    methods = {each.route.partition(" ")[0] for each in candidates.values()}
    # Any `include` replaces the default, so the line to write has to keep the reads.
    default = [f"{method} *" for method in ("GET", "HEAD") if method in methods]
    of_tools = {found.tool: found.message for found in bundle.findings if found.rule == CREDENTIAL_READ}
    of_settings = " ".join(found.message for found in bundle.findings if found.rule in WITHHOLDING)
    for name in bundle.not_included:
        candidate = candidates[name]
        if name in withheld:
            why = ("withheld", "The settings may select it by accident.", of_tools.get(name, of_settings), "")
        else:
            why = ("not included", *_unselected(candidate, settings, default))
        yield Absence(bundle.id, name, *why, candidate.route, name.removeprefix(settings.name_prefix))


def _unselected(candidate: Candidate, settings: BundleConfig, default: list[str]) -> tuple[str, str, str]:
    """Gives the reason, the fix and the line to write."""
    excluding = _quoted([each.text for each in candidate.settings if each.key == "exclude"])
    if settings.include is None:
        is_included = not candidate.has_writing_method and not candidate.is_actuator
    else:
        is_included = any(each.key == "include" for each in candidate.settings)
    entry = candidate.label if Setting("include", candidate.label).is_exact else glob.escape(candidate.own_names[0])
    present = default if settings.include is None else settings.include
    if len(present) > _MAX_ENTRIES_REPEATED:
        edit, line = "add this entry to the bundle's include:", _quoted([entry])
    else:
        edit, line = "write this in the bundle's settings:", f"include: [{_quoted([*present, entry])}]"
    if excluding:
        reason, fix = f"The bundle's exclude has {excluding}.", "To serve it, remove or narrow that"
        return (reason, f"{fix}.", "") if is_included else (reason, f"{fix}, and {edit}", line)
    if settings.include is not None:
        reason = "The bundle's include does not match it."
    else:
        reason = f"Without include, no {'endpoint of Spring Actuator' if candidate.is_actuator else 'write'} is served."
    return reason, f"To serve it, {edit}", line


def _quoted(entries: list[str]) -> str:
    return ", ".join(encode(entry).decode() for entry in entries)


def _of_served_list(placed: PlacedBundle, settings: BundleConfig) -> Iterator[Absence]:
    bundle = placed.bundle
    yield from not_included(bundle, settings)
    routes = {each.name: each.route for each in bundle.matches.candidates}
    fix = "Correct that in the source" + (", or with an overlay." if any(routes.values()) else ".")
    for found in left_out(placed):
        if name := found.tool:
            names = routes.get(name, ""), name.removeprefix(settings.name_prefix)
            yield Absence(bundle.id, name, "left out", found.message, fix, "", *names)
    yield from disabled(bundle)


def _of_updates(bundle_id: str, entry: BundleState) -> Iterator[Absence]:
    if refusal := entry.refusal:
        own = {found.tool: found for found in reversed(refusal.findings)}
        fix = "It is served once the problems on the bundle's page are corrected."
        for name in refusal.tools:
            found = own.get(name, refusal.findings[0])
            place = f", for a problem in {found.tool}" if found.tool else ""
            reason = f"It is in an update that was refused{place}: {found.message}"
            yield Absence(bundle_id, name, "update refused", reason, fix)
    if entry.latest and not (entry.serving and entry.serving.bundle is entry.latest.bundle):
        if entry.clashes:
            reason = f"It is in an update that is held back: {entry.clashes[0].message}"
            fix = "Or add one of the two tools to its bundle's exclude."
        else:
            reason = "Nothing is served until every required bundle has a good list."
            fix = "Repair the bundle that has none, or give it optional: true."
        yield from (Absence(bundle_id, tool.name, "held back", reason, fix) for tool in entry.latest.bundle.tools)
    for name in entry.drift.new_tools if entry.drift else ():
        fix = "To serve it, review the changes, and write a new pinned file with bundlegate pull."
        yield Absence(bundle_id, name, "not in pinned copy", "The source has it, but the pinned copy does not.", fix)


def _removed(reading: Reading) -> Iterator[Absence]:
    for bundle_id, name in reading.usage.removed.values():
        if bundle_id in reading.entries:
            reason = f"The bundle {bundle_id} served it, and an update has removed or renamed it."
            fix = "Changes shows that update. Restore the tool in the source, or keep its name as an alias or override."
        else:
            reason, fix = f"Its bundle {bundle_id} was removed from the configuration.", "To serve it, add that again."
        yield Absence(bundle_id, name, "removed", reason, fix)
