"""Finds a name that the schema lets through but does not declare, and that is all but a declared one.

A Tool Service ignores `dry_run` where it reads `dryRun`, and then does the real thing.
"""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from bundlegate.core.jsontext import Path, dotted, value_at
from bundlegate.schemas.faults import Fault, place
from bundlegate.schemas.meter import Meter
from bundlegate.schemas.rules import NEVER, Rule

NOT_KNOWN = "is not a known field"
# At the start an underscore means something: `_id` is not `id`.
_SEPARATORS = re.compile(r"^[-\s]+|(?<=[^\W_])[-_.:=\s]+")
_IS = re.compile(r"(?i:is)[-_. A-Z]")
_ENDS_IN_A_WORD = re.compile(r"[A-Za-z][a-z]{2}$")
_MIN_TYPO_LENGTH = 5
_MAX_NAME_LENGTH = 100
_MAX_TYPO_SEARCHES = 50
_MAX_REMEMBERED = 1000
_MAX_PLACE_SEARCHES = 50
_MAX_INNER_NAMES = 500
_MAX_INNER_DEPTH = 3
_MAX_COLUMNS = 200
_CONTAINERS: frozenset[type] = frozenset([dict, list])


def folded(name: str) -> str:
    return (
        _SEPARATORS.sub("", unicodedata.normalize("NFC", name[:_MAX_NAME_LENGTH])).casefold() + name[_MAX_NAME_LENGTH:]
    )


def _is_slip(given: str, declared: str) -> bool:
    """One letter too many, too few, swapped or changed. `line1`, `height` and `pointX` have honest neighbours."""
    at = len(os.path.commonprefix([given, declared]))  # noqa: RUF071 - these are no paths
    one, other = given[at:], declared[at:]
    if len(one) != len(other):
        short, long = sorted((one, other), key=len)
        return long[1:] == short and long[0].isalpha()
    swapped = one[2:] == other[2:] and one[:2] == other[1::-1]
    changed = at > 0 and len(one) > 1 and one[1:] == other[1:]
    return (swapped or changed) and (one[:1] + other[:1]).isalpha()


def _typos(
    spelling: str, names: dict[str, str], meter: Meter, is_switch: Callable[[str], bool] = lambda _: False
) -> Iterator[str]:
    meter.spend(150 * len(names))
    for other, name in names.items():
        # One slip leaves one end of such a name as it was.
        near = abs(len(other) - len(spelling)) < 2 and (other[:2] == spelling[:2] or other[-2:] == spelling[-2:])
        if near and _MIN_TYPO_LENGTH <= len(other) <= _MAX_NAME_LENGTH:
            meter.spend(2000 + 40 * len(other))
            # Elsewhere another last letter makes another word: `owner` and `owned`.
            ends_otherwise = (
                other[:-1] == spelling[:-1] and spelling[-1].isalpha() and _ENDS_IN_A_WORD.search(name[-3:])
            )
            if _is_slip(spelling, other) or (ends_otherwise and is_switch(name)):
                yield name


def _by_spelling(names: list[str], meter: Meter) -> dict[str, str]:
    meter.spend(800 * len(names))
    return {folded(name): name for name in names}


def _problem(meant: str | None) -> str:
    return f"{NOT_KNOWN}. Did you mean {meant}?" if meant else NOT_KNOWN


def not_known(name: str, holder: Rule, meter: Meter) -> str:
    """The problem of a name that a closed object refuses."""
    spellings = _by_spelling([other for rule in holder.certain() for other in rule.properties], meter)
    meter.spend(5000 + holder.price)
    spelling = folded(name)
    meant = spellings.get(spelling) or next(_typos(spelling, spellings, meter), None)
    return _problem(meant if meant != name else None)


def is_plainly_declared(root: Rule, value: Any) -> bool:
    """A quick look that settles most calls. False means that a closer one is needed."""
    if type(value) is dict and root.flat_names.issuperset(value):
        return True
    # Values that stand at one place of the schema are looked at together, as the column of a table.
    columns: list[tuple[Rule, list[Any]]] = [(root, [value])]
    for whole, values in columns:
        for kind in _CONTAINERS.intersection(map(type, values)):
            if (rule := whole.sole_rule_for(kind)) is None or len(columns) > _MAX_COLUMNS:
                return False
            holders: list[Any] = [each for each in values if type(each) is kind]
            if kind is list and rule.items and rule.items.may_nest:
                columns.append((rule.items, holders[0] if len(holders) == 1 else list(chain.from_iterable(holders))))
            elif kind is dict and rule.names_members:
                if not all(map(rule.properties.__contains__, names := set().union(*holders))):
                    return False
                if not names <= rule.flat_names:
                    columns += [(rule.properties[name], members) for name, members in _nested_in(holders).items()]
    return True


def _nested_in(objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for name, member in chain.from_iterable(map(dict.items, objects)):
        if type(member) is dict or type(member) is list:
            found.setdefault(name, []).append(member)
    return found


class _Outline:
    """All that a schema may say about the members of one value, whichever of its alternatives holds."""

    def __init__(self, rules: list[Rule], meter: Meter) -> None:
        seen = set(rules)
        for rule in rules:
            linked = [*rule.all_of, *rule.alternatives(), *(rule.condition or ())[:1]]
            meter.spend(2500 + 150 * (len(linked) + len(rule.properties) + len(rule.required)))
            rules += [other for other in dict.fromkeys(linked) if other not in seen]
            seen.update(linked)
        self.rules = rules
        self.declared = dict.fromkeys(
            name for rule in rules for name in (*rule.properties, *rule.required, *dict(rule.dependent))
        )
        self.patterns = [pattern for rule in rules for pattern, _ in rule.patterned]
        rests = [rest for rule in rules for rest in (rule.additional, rule.unevaluated.get(dict)) if rest]
        self.is_map = any(rest.checks or rest.nested_kinds for rest in rests if rest is not NEVER)
        self.tuple_length = max((len(rule.leading) for rule in rules), default=0)
        self._spellings: dict[str, str] | None = None
        self.inner: dict[str, list[tuple[Path, _Outline]]] | None = None
        self.below: dict[str | int | None, _Outline | None] = {}
        self.honest: set[str] = set()

    def spellings(self, meter: Meter) -> dict[str, str]:
        if self._spellings is None:
            self._spellings = _by_spelling(list(self.declared), meter)
        return self._spellings

    def is_switch(self, name: str, meter: Meter) -> bool:
        """A boolean gets a closer look: it guards something, and its name is seldom the name of other data too."""
        meter.spend(200 * len(self.rules))
        return any(rule.properties[name].names_type("boolean", meter) for rule in self.rules if name in rule.properties)

    def near(self, name: str, meter: Meter) -> list[str]:
        """The declared names that are one slip away, or an `is`."""
        spelling, spellings = folded(name), self.spellings(meter)
        found = list(_typos(spelling, spellings, meter, lambda other: self.is_switch(other, meter)))
        meter.spend(2500)
        if _IS.match(name) and spelling[2:] in spellings:
            found.append(spellings[spelling[2:]])
        if _IS.match(other := spellings.get(f"is{spelling}", "")):
            found.append(other)
        return found

    def member(self, key: str | int, meter: Meter) -> list[Rule]:
        meter.spend(500 * len(self.rules))
        found: list[Rule | None] = []
        for rule in self.rules:
            if isinstance(key, str):
                found += rule.declaring(key, meter) or [rule.additional or rule.unevaluated.get(dict)]
            else:
                found.append(rule.leading[key] if key < len(rule.leading) else rule.items or rule.unevaluated.get(list))
                found.append(rule.contains[0] if rule.contains else None)
        return [rule for rule in found if rule and rule.nested_kinds]


_Holder = tuple[Path, dict[str, Any], _Outline]


class Misspellings:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._outlines: dict[frozenset[Rule], _Outline] = {}
        self._searches_left = _MAX_TYPO_SEARCHES
        self._place_searches_left = _MAX_PLACE_SEARCHES
        self._inner_names_left = _MAX_INNER_NAMES

    def within(self, rule: Rule, value: Any) -> Iterator[Fault]:
        """Raises TooCostlyError."""
        return self._walk((), value, _Outline([rule], self._meter), ())

    def _walk(self, path: Path, value: Any, outline: _Outline, above: tuple[_Holder, ...]) -> Iterator[Fault]:
        self._meter.spend(700 + 70 * len(value) + 20 * len(path))
        is_object = type(value) is dict
        if is_object and outline.declared and not outline.is_map and not value.keys() <= outline.declared.keys():
            yield from self._strays(path, value, outline, above)
        if is_object:
            above = ((path, value, outline), *above)
        for key, member in value.items() if is_object else enumerate(value):
            if type(member) in (dict, list) and member:
                self._meter.spend(300)
                if inner := self._below(outline, key):
                    yield from self._walk((*path, key), member, inner, above)

    def _below(self, outline: _Outline, key: str | int) -> _Outline | None:
        sort: str | int | None = min(key, outline.tuple_length) if isinstance(key, int) else key
        if isinstance(key, str) and key not in outline.declared and not outline.patterns:
            sort = None
        if sort not in outline.below:
            rules = frozenset(found := outline.member(key, self._meter))
            if rules and rules not in self._outlines:
                self._outlines[rules] = _Outline(found, self._meter)
            outline.below[sort] = self._outlines.get(rules)
        return outline.below[sort]

    def _strays(
        self, path: Path, value: dict[str, Any], outline: _Outline, above: tuple[_Holder, ...]
    ) -> Iterator[Fault]:
        self._meter.spend(500 + 70 * len(value))
        for name in value:
            if name in outline.declared:
                continue
            found = None
            if name not in outline.honest and (meant := self._misspelt(name, value, outline)):
                found = (*path, name), meant
            elif self._place_searches_left:
                self._place_searches_left -= 1
                found = next(self._misplaced(name, (path, value, outline), above), None)
            if found and not any(pattern.search(name, self._meter) for pattern in outline.patterns):
                yield Fault(found[0], "additionalProperties", _problem(found[1]))

    def _misspelt(self, name: str, value: dict[str, Any], outline: _Outline) -> str | None:
        self._meter.spend(1100 + 20 * len(name))
        if meant := outline.spellings(self._meter).get(folded(name)):
            return meant
        # A value with many further names gets the benefit of the doubt.
        if self._searches_left:
            self._searches_left -= 1
            if near := outline.near(name, self._meter):
                return next((other for other in near if other not in value), None)
        if len(outline.honest) < _MAX_REMEMBERED:
            outline.honest.add(name)
        return None

    def _misplaced(self, name: str, holder: _Holder, above: tuple[_Holder, ...]) -> Iterator[tuple[Path, str]]:
        """A switch that was sent deeper or higher than where it is declared, and is missing there."""
        (path, value, outline), meter = holder, self._meter
        yield from self._too_deep((*path, name), above)
        for key in islice(value[name], _MAX_PLACE_SEARCHES) if type(value[name]) is dict else ():
            yield from self._too_deep((*path, name, key), (holder, *above))
        meter.spend(1100 + 20 * len(name))
        for steps, inner in self._inner(outline).get(folded(name), ()):
            meter.spend(1000)
            if value_at(value, steps) is None and ("." in name or inner.is_switch(str(steps[-1]), meter)):
                yield (*path, name), f"{steps[-1]} inside {place((*path, *steps[:-1]))}"

    def _too_deep(self, sent: Path, holders: tuple[_Holder, ...]) -> Iterator[tuple[Path, str]]:
        self._meter.spend(1100 + 20 * len(str(sent[-1])) + 200 * len(holders))
        spelling = folded(str(sent[-1]))
        for path, value, outline in holders:
            meant = outline.spellings(self._meter).get(spelling)
            if meant and meant not in value and outline.is_switch(meant, self._meter):
                yield sent, f"{meant} inside {place(path)}" if path else f"{meant} at the top level"

    def _inner(self, outline: _Outline) -> dict[str, list[tuple[Path, _Outline]]]:
        """What the objects inside this one declare, the nearest first, by its own name and by its dotted path."""
        if outline.inner is None:
            outline.inner = {}
            pending: list[tuple[Path, _Outline]] = [((), outline)]
            for path, holder in pending:
                for name in islice(holder.declared, self._inner_names_left):
                    self._inner_names_left -= 1
                    steps = (*path, name)
                    for spelling in (name, dotted(steps)) if path else ():
                        self._meter.spend(1500)
                        outline.inner.setdefault(folded(spelling), []).append((steps, holder))
                    if len(path) < _MAX_INNER_DEPTH and (below := self._below(holder, name)):
                        pending.append((steps, below))
        return outline.inner
