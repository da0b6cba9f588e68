"""The changes between two schemas: of a tool's arguments, of its result, or of the contract."""

from collections.abc import Iterator
from typing import Any

from bundlegate.diff.change import Change, new_change
from bundlegate.diff.defaults import default_changes
from bundlegate.jsontext import Path, dotted, encode, pointer
from bundlegate.schemas.inclusion import Gap, gaps
from bundlegate.schemas.staging import enforced
from bundlegate.schemas.walking import Schema, walk

_WORDING = ("description", "title", "$comment")
_MAX_EDITS_SHOWN = 5


def input_changes(old: Schema, new: Schema, tool: str, at: Path) -> Iterator[Change]:
    edits = _edits(old, new)
    if not _only_wording(edits, old):
        found = _breaks(old, new, tool, at)
        yield from found
        if not found:
            message = f"inputSchema accepts every call that it did. {_listed(edits)}"
            yield new_change("input-compatible", "compatible", tool, pointer(at), message)
    elif edits:
        yield new_change(
            "schema-reworded", "compatible", tool, pointer(at), f"inputSchema is reworded. {_listed(edits)}"
        )


def output_changes(old: Schema, new: Schema, tool: str, at: Path) -> Iterator[Change]:
    edits = _edits(old, new)
    if not _only_wording(edits, old):
        # Limited to declared properties, the reversed question would call every new result field a removal.
        found = gaps(new, old, declared_only=False, roles=("new", "old"))
        yield from (_change(gap, "output-widened", tool, at, "outputSchema: ") for gap in found)
        if not found:
            message = f"outputSchema allows no result that it did not. {_listed(edits)}"
            yield new_change("output-compatible", "compatible", tool, pointer(at), message)
    elif edits:
        yield new_change(
            "schema-reworded", "compatible", tool, pointer(at), f"outputSchema is reworded. {_listed(edits)}"
        )


def contract_changes(old: Schema, new: Schema) -> list[Change]:
    edits = _edits(old, new)
    if not edits:
        return []
    before, after = enforced(old), enforced(new)
    found = [] if _only_wording(edits, old) else _breaks(before, after, None, ())
    message = f"The schema accepts every document that it did. {_listed(edits)}"
    compatible = new_change("schema-compatible", "compatible", None, "", message)
    return [*found, *_new_formats(_edits(before, after), before)] or [compatible]


def _breaks(old: Schema, new: Schema, tool: str | None, at: Path) -> list[Change]:
    return [*(_change(gap, gap.rule, tool, at) for gap in gaps(old, new)), *default_changes(old, new, tool, at)]


def _new_formats(edits: list[tuple[str, Path]], old: Schema) -> Iterator[Change]:
    """The gateway asserts `format` in its contract, and the comparison of schemas does not."""
    subschemas = {path for path, _ in walk(old)}
    for kind, path in edits:
        if kind != "Removed" and path[-1] == "format" and path[:-1] in subschemas:
            message = f"{dotted(path)} is new or has changed. Where formats are asserted, it can refuse a document."
            yield new_change("constraint-changed", "unproven", None, pointer(path), message)


def _change(gap: Gap, rule: str, tool: str | None, at: Path, lead: str = "") -> Change:
    rule = rule if gap.verdict == "breaking" else gap.rule
    witness = {"witness": gap.witness} if gap.has_witness else {}
    return new_change(rule, gap.verdict, tool, pointer((*at, *gap.path)), lead + gap.message, **witness)


def _edits(old: Any, new: Any, path: Path = ()) -> list[tuple[str, Path]]:
    # Compared as text, because in Python true equals 1.
    if encode(old) == encode(new):
        return []
    if isinstance(old, dict) and isinstance(new, dict):
        edits = [("Removed", (*path, key)) for key in old if key not in new]
        for key, value in new.items():
            edits += _edits(old[key], value, (*path, key)) if key in old else [("Added", (*path, key))]
        return edits
    if isinstance(old, list) and isinstance(new, list):
        is_same = len(old) == len(new) and not any(map(_edits, old, new))
    else:  # 1.0 is 1
        is_same = old == new and not isinstance(old, bool) and not isinstance(new, bool)
    return [] if is_same else [("Changed", path)]


def _only_wording(edits: list[tuple[str, Path]], old: Schema) -> bool:
    """A property can be named `description` too, so the edit has to be in a schema's own keyword."""
    if any(path[-1] not in _WORDING for _, path in edits):
        return False
    return not edits or {path[:-1] for _, path in edits} <= {path for path, _ in walk(old)}


def _listed(edits: list[tuple[str, Path]]) -> str:
    shown = [f"{kind} {dotted(path)[:200]}." for kind, path in edits[:_MAX_EDITS_SHOWN]]
    rest = len(edits) - len(shown)
    return " ".join([*shown, f"And {rest} more."] if rest else shown)
