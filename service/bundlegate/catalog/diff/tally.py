"""Compares two versions of a bundle for a gateway, which keeps only the counts and the worst changes."""

import heapq
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from bundlegate.catalog.diff.change import (
    Change,
    Verdict,
    counted,
    excerpts,
    has_witness,
    new_change,
    severity,
    with_texts,
)
from bundlegate.catalog.diff.differences import (
    Excerpt,
    ServerFacts,
    bindings_of,
    changed_facts,
    differences,
    sendings_of,
    server_changes,
    server_facts,
)
from bundlegate.catalog.tools import Bundle
from bundlegate.core import workers
from bundlegate.core.jsontext import encode
from bundlegate.core.markdown import revealed
from bundlegate_contract.config_schema import Limits

_MAX_CHANGES = 50
_MAX_WITNESS_BYTES = 2000
_MAX_TEXT = 500
_MAX_EXCERPT = 1000

_Servers = tuple[ServerFacts, ServerFacts] | None


class Version(NamedTuple):
    """The parts of a bundle that are compared. Holding the bundle itself would keep its validators in memory."""

    text: bytes
    names: Collection[str | None]
    """The published names. The text also has the tools that `include` and `exclude` leave out."""
    server: ServerFacts | None
    bindings: dict[str, Any]

    def has_list_of(self, other: "Version") -> bool:
        """Even with the same list, the two may send a call in different ways."""
        return (self.text, self.names, self.server) == (other.text, other.names, other.server)


class Tally(NamedTuple):
    counts: dict[Verdict, int]
    worst: tuple[Change, ...]


def version_of(bundle: Bundle) -> Version:
    return Version(bundle.text, bundle.claims.keys(), server_facts(bundle), bindings_of(bundle))


def all_changes(old: Version, new: Version, limits: Limits) -> Iterator[Change]:
    """For a command, which compares in its own process and shows every change."""
    return _changes(*_differing(old, new), limits)


def tally_in_worker(old: Version, new: Version, limits: Limits) -> Tally:
    """Blocks until the worker is done. A comparison that reaches one of the worker's caps is one unproven change."""
    before, after, servers = _differing(old, new)
    if before == after and old.server == new.server:
        return Tally(counted(()), ())
    try:
        return workers.run_in_background(_tally, before, after, servers, limits)
    except workers.CapReachedError as error:
        message = f"The comparison {error}, so the changes are not known. `bundlegate diff` compares without that cap."
        unknown = (new_change("too-complex", "unproven", None, "", message),)
        return Tally(counted(unknown), unknown)


def _differing(old: Version, new: Version) -> tuple[Excerpt, Excerpt, _Servers]:
    servers = changed_facts(old.server, new.server) if old.server and new.server else None
    sendings = sendings_of(old.bindings), sendings_of(new.bindings)
    return *differences(old.text, new.text, (old.names, new.names), sendings), servers


def _changes(before: Excerpt, after: Excerpt, servers: _Servers, limits: Limits) -> Iterator[Change]:
    from bundlegate.catalog.diff.manifests import excerpt_changes  # the gateway's own process never loads this

    yield from excerpt_changes(before, after, limits)
    yield from server_changes(*servers) if servers else ()


def _tally(before: Excerpt, after: Excerpt, servers: _Servers, limits: Limits) -> Tally:
    counts = counted(())

    def counting() -> Iterator[Change]:
        for change in _changes(before, after, servers, limits):
            counts[change.verdict] += 1
            yield change

    worst = heapq.nsmallest(_MAX_CHANGES, counting(), key=_rank)
    return Tally(counts, tuple(map(_shortened, worst)))


def without_witnesses(changes: Iterable[Change]) -> list[Change]:
    """Prepares changes for the log and the status document: it drops witnesses, and spells out invisible characters."""
    return [
        _rebuilt(each, each.before and revealed(each.before), each.after and revealed(each.after)) for each in changes
    ]


def _rank(change: Change) -> tuple[bool, int, bool, bool, bool]:
    """Orders changes by importance. A note on a version comes last, and new tools do not displace a changed text."""
    is_version, is_removal = change.rule.startswith("version-"), change.rule == "tool-removed"
    return is_version, *severity(change), not is_removal, change.before is None


def _shortened(change: Change) -> Change:
    is_kept = has_witness(change) and len(encode(change.witness)) <= _MAX_WITNESS_BYTES
    witness = {"witness": change.witness} if is_kept else {}
    return _rebuilt(change, *excerpts(change.before, change.after, _MAX_EXCERPT), **witness)


def _rebuilt(change: Change, before: str | None, after: str | None, **witness: object) -> Change:
    pointer, message = change.pointer[:_MAX_TEXT], change.message[:_MAX_TEXT]
    return with_texts(new_change(change.rule, change.verdict, change.tool, pointer, message, **witness), before, after)
