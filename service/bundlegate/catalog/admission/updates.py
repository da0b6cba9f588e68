"""Refuses an update under which an entry of `include`, `exclude` or `overrides` no longer means what it did."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice

from bundlegate.catalog.admission.verdicts import Refusal
from bundlegate.catalog.admission.withholding import must_match, open_arguments, quoted
from bundlegate.catalog.matches import Candidate, Setting
from bundlegate.catalog.tools import Bundle, Tool
from bundlegate.core.findings import finding

SETTING_MOVED = "setting-moved"
_MAX_FOR_ONE_SETTING = 20
_MAX_LISTED = 5
_MAX_NEW_SEGMENTS = 3


def moved_settings(served: Bundle, updated: Bundle) -> Refusal | None:
    """Compares what each setting matches in the two bundles.

    A setting that the operator has added or changed since `served` is not compared, so editing it ends the refusal.
    """
    if not (confirmed := served.matches.confirmed) or served.received == updated.received:
        return None
    update = _Update(_Side(served), _Side(updated))
    findings = [
        finding(SETTING_MOVED, "", None, f"The bundle's {setting.key} has {quoted(setting.text)}, which {problem}")
        for setting in updated.matches.settings
        if setting in confirmed
        for problem in islice(update.problems(setting), _MAX_FOR_ONE_SETTING)
    ]
    return Refusal(tuple(findings), updated.revision) if findings else None


class _Side:
    def __init__(self, bundle: Bundle) -> None:
        self.unmatched = bundle.matches.unmatched
        self.matched = bundle.matches.by_setting()
        self.by_identity = {each.identity: each for each in bundle.matches.candidates}
        self.by_name = {each.own_names[0]: each for each in bundle.matches.candidates if not each.family}
        self._tools = {tool.name: tool for tool in bundle.tools}

    def tool_of(self, candidate: Candidate) -> Tool | None:
        return self._tools.get(candidate.name) if candidate.is_selected else None


class _Update:
    """Finds the problems of one update.

    Each continues a sentence about a setting, and ends with the edit that solves it.
    """

    def __init__(self, old: _Side, new: _Side) -> None:
        self._old, self._new = old, new

    def problems(self, setting: Setting) -> Iterator[str]:
        is_unmatched = setting in self._new.unmatched
        # A setting that has lost its tools may still match a prompt or a resource of the same name.
        has_lost_its_tools = self._old.matched[setting] and not self._new.matched[setting]
        if must_match(setting) and (is_unmatched or (has_lost_its_tools and self._new_tools())):
            return iter([self._of_unmatched(setting)])
        if setting.is_name:
            return islice(chain(self._moves(setting), self._new_writes(setting), self._escapes(setting)), 1)
        escapes = list(self._escapes(setting))
        if not escapes and is_unmatched and setting.restricts and self._new_tools():
            return iter([self._of_unmatched(setting)])
        return iter(escapes)

    def _counterpart(self, old: Candidate) -> Candidate | None:
        """Finds a tool in the new list: by its route, by its name, or as a new tool whose path has gained a prefix."""
        namesake = None if old.family else self._new.by_name.get(old.own_names[0])
        method, _, path = old.identity.partition(" ")
        return self._new.by_identity.get(old.identity) or namesake or self._by_end_of_route.get((method, path))

    @cached_property
    def _by_end_of_route(self) -> dict[tuple[str, str], Candidate]:
        found = {}
        for each in self._new_tools():
            method, _, path = each.identity.partition(" ")
            segments = path.split("/")
            for skipped in range(2, min(len(segments), 2 + _MAX_NEW_SEGMENTS)):
                found[method, "/".join(["", *segments[skipped:]])] = each
        return found

    def _new_tools(self) -> list[Candidate]:
        new = (each for identity, each in self._new.by_identity.items() if identity not in self._old.by_identity)
        return [each for each in new if each.is_selected]

    def _of_unmatched(self, setting: Setting) -> str:
        if setting.key == "overrides.*.fixedArguments":
            return "no tool takes any longer. Give it the argument's new name, or remove it if the argument is gone."
        if remaining := list(filter(None, map(self._counterpart, self._old.matched[setting]))):
            return (
                f"matches nothing now, although what it matched is still there. Replace it with {_listed(remaining)}."
            )
        if new_tools := self._new_tools():
            renamed = (
                f"If what it matched has been renamed, write the new one in its place (new: {_listed(new_tools)})."
            )
            return f"matches nothing now. {renamed} Otherwise remove it from {setting.key}."
        if not self._new.by_identity:
            remedy = f"If that is meant, remove it from {setting.key}."
            return f"matches nothing now, because the new list has no tools. {remedy}"
        return f"matches nothing now, because what it matched is gone. Remove it from {setting.key}."

    def _moves(self, setting: Setting) -> Iterator[str]:
        """Reports a name that stands for another tool than before."""
        before, after = ({each.identity: each for each in side.matched[setting]} for side in (self._old, self._new))
        lost = [each for identity, each in before.items() if identity not in after]
        gained = [each for identity, each in after.items() if identity not in before]
        is_harmful = lost if setting.key == "exclude" else any(each.is_selected for each in gained)
        if not (is_harmful and before and after):
            return
        was, now = (lost or [*before.values()])[0], (gained or [*after.values()])[0]
        if not (len(lost) == len(gained) == 1 and self._has_only_moved(setting, was, now)):
            yield (
                f"stood for {was.label}, and now stands for {now.label}. Replace it with the one that you mean: "
                f"{quoted(was.label)} or {quoted(now.label)}."
            )

    def _has_only_moved(self, setting: Setting, was: Candidate, now: Candidate) -> bool:
        """Whether one operation has a new path, or a manifest's tool has kept its old name as an alias.

        Nothing proves that it is the same operation, so no write is published or taken for a read on that ground.
        """
        grants = setting.key == "include" or setting.read_only is True
        return (
            was.identity not in self._new.by_identity
            and now.identity not in self._old.by_identity
            and was.route.partition(" ")[0] == now.route.partition(" ")[0]
            and not (was.family or now.family or (grants and now.has_writing_method))
        )

    def _new_writes(self, setting: Setting) -> Iterator[str]:
        """Reports an included read that has become a write, where there is no route and only a hint shows it."""
        old = [tool for each in self._old.matched[setting] if (tool := self._old.tool_of(each))]
        if setting.key != "include" or not old or not all(tool.read_only for tool in old):
            return
        for each in self._new.matched[setting]:
            is_acknowledged = any(other.read_only is False for other in each.settings)
            if (tool := self._new.tool_of(each)) and not (tool.read_only or each.route or is_acknowledged):
                yield (
                    "was a read, and is no longer marked read-only. Remove it from include. To publish it as a write, "
                    "put it back once this update is served."
                )

    def _escapes(self, setting: Setting) -> Iterator[str]:
        """Reports the tools that still exist and would be published, but that a restriction no longer covers."""
        for was in self._old.matched[setting] if setting.restricts else ():
            now = self._counterpart(was)
            if now is None or setting in now.settings or not now.is_selected:
                continue
            label, lead = quoted(now.label), f"no longer covers {now.label}"
            if setting.key == "exclude":
                if not now.is_asked_for:
                    yield f"{lead}. Add {label} to exclude to keep it out, or to include to publish it."
            elif setting.key == "overrides":
                fixes = frozenset().union(*(each.fixes for each in now.settings))
                is_write = any(each.read_only is False for each in now.settings)
                if setting.fixes - fixes or (setting.read_only is False and not is_write):
                    yield f"{lead}. Give overrides the key {label}, with the same settings."
            elif (old := self._old.tool_of(was)) and (new := self._new.tool_of(now)):
                for name in sorted(open_arguments(new) - open_arguments(old))[:1]:
                    yield (
                        f"{lead}, whose argument {quoted(name)} is new. If that is its new name, add it to the "
                        f"fixedArguments. If not, add {label} to exclude until this update is served."
                    )


def _listed(candidates: list[Candidate]) -> str:
    rest = f" and {len(candidates) - _MAX_LISTED:,} more" if len(candidates) > _MAX_LISTED else ""
    return ", ".join(quoted(each.label) for each in candidates[:_MAX_LISTED]) + rest
