"""Follows each name that could be called from one admitted manifest into the next."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bundlegate.catalog.admission.reading import read_tool
from bundlegate.catalog.admission.shapes import TOOL
from bundlegate.catalog.diff.change import Change, new_change, with_texts
from bundlegate.catalog.diff.differences import Excerpt, Names, differences
from bundlegate.catalog.diff.offers import offer_changes
from bundlegate.catalog.diff.refused import declared_in_refused
from bundlegate.catalog.diff.tools import Declared, call_changes, other_changes
from bundlegate.core.jsontext import shown
from bundlegate_contract.config_schema import Limits

_DEFAULT_LIMITS = Limits()


@dataclass(frozen=True, slots=True)
class _Side:
    """The changed tools of one manifest. Each is decoded when it is needed, so that they are not all held at once."""

    texts: dict[int, bytes]
    limits: Limits
    is_refused: bool = False

    def tool(self, index: int) -> Declared:
        fields = read_tool(self.texts[index], self.limits)
        if self.is_refused:
            return declared_in_refused(index, fields, self.limits)
        return Declared(index, TOOL.build(fields), fields)

    def __iter__(self) -> Iterator[Declared]:
        return map(self.tool, self.texts)


def manifest_changes(
    old: bytes,
    new: bytes,
    limits: Limits = _DEFAULT_LIMITS,
    names: tuple[Names, Names] = (None, None),
    publishes_offer: Callable[[str, str], bool] = lambda _member, _name: True,
    *,
    old_is_refused: bool = False,
) -> Iterator[Change]:
    """Each text must have passed admission under these limits, except an old one that `readable_part` has made."""
    return excerpt_changes(*differences(old, new, names), limits, publishes_offer, old_is_refused=old_is_refused)


def excerpt_changes(
    before: Excerpt,
    after: Excerpt,
    limits: Limits,
    publishes_offer: Callable[[str, str], bool] = lambda _member, _name: True,
    *,
    old_is_refused: bool = False,
) -> Iterator[Change]:
    if before.bundle_id != after.bundle_id:
        message = f"bundleId was {shown(before.bundle_id)}. A gateway with that id refuses the new manifest."
        yield new_change("bundle-id-changed", "breaking", None, "/bundleId", message)
    if before.endpoint != after.endpoint:
        message = "Tools without an endpoint of their own are called at another address."
        yield new_change("endpoint-changed", "unproven", None, "/endpoint", message)
    yield from _tool_changes(_Side(before.tools, limits, old_is_refused), _Side(after.tools, limits))
    yield from offer_changes(before.lists, after.lists, publishes_offer)


def _tool_changes(before: _Side, after: _Side) -> Iterator[Change]:
    reached = {name: tool.index for tool in after for name in (tool.model.name, *tool.aliases)}
    continued: set[int] = set()
    disabled: set[str] = set()
    for old in before:
        if not old.model.meta.enabled:
            disabled.add(old.model.name)
            continue
        new = after.tool(reached[old.model.name]) if old.model.name in reached else None
        strayed = [
            change
            for position, alias in enumerate(old.aliases)
            if new is None or reached.get(alias) != new.index
            for change in _alias_changes(old, position, after.tool(reached[alias]) if alias in reached else None)
        ]
        if new is None:
            yield old.change("tool-removed", "breaking", (), "The tool is gone, and no alias keeps its name.")
            yield from strayed
        elif not new.model.meta.enabled:
            yield new.change("tool-disabled", "breaking", ("_meta", "enabled"), f"{old.model.name} is disabled.")
            yield from strayed
        else:
            continued.add(new.index)
            yield from _with_version_note(old, new, [*_name_changes(old, new), *strayed, *call_changes(old, new)])
            yield from other_changes(old, new)
    for new in (after.tool(index) for index in after.texts if index not in continued):
        if new.model.meta.enabled:
            rule, state = ("tool-enabled", "enabled") if new.model.name in disabled else ("tool-added", "new")
            effect = "is read-only" if new.promises["readOnlyHint"] else "can change data"
            change = new.change(rule, "compatible", (), f"The tool is {state}, and {effect}.")
            yield with_texts(change, None, new.fields.get("description"))


def _name_changes(old: Declared, new: Declared) -> Iterator[Change]:
    if old.model.name != new.model.name:
        message = f"{old.model.name} is now {new.model.name}, and an alias keeps the old name callable."
        yield new.change("tool-renamed", "compatible", ("name",), message)
    known = {old.model.name, *old.aliases}
    for position, alias in enumerate(new.aliases):
        if alias not in known:
            yield new.change("alias-added", "compatible", ("_meta", "aliases", position), f"{alias} is a new alias.")


def _alias_changes(old: Declared, position: int, new: Declared | None) -> Iterator[Change]:
    alias, place = old.aliases[position], ("_meta", "aliases", position)
    if new is None or not new.model.meta.enabled:
        yield old.change("alias-removed", "breaking", place, f"The alias {alias} can no longer be called.")
    else:
        yield new.change("alias-moved", "unproven", (), f"{alias} called {old.model.name}, and now calls this tool.")
        yield from call_changes(old, new)


def _with_version_note(old: Declared, new: Declared, changes: list[Change]) -> Iterator[Change]:
    yield from changes
    is_stuck = old.model.meta.version == new.model.meta.version and not new.route
    if is_stuck and any(change.verdict == "breaking" for change in changes):
        message = f"The tool has a breaking change, but _meta.version is still {shown(new.model.meta.version)}."
        yield new.change("version-not-moved", "breaking", ("_meta", "version"), message)
