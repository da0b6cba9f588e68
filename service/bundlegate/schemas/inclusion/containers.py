"""Finds an object or an array for which a list of claims is true."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from bundlegate.schemas.inclusion.declared import Place, applies, first_of_tail
from bundlegate.schemas.inclusion.terms import Claim, ComparisonLimit, NoValue, Op, Term, one_of_values, size_range

_A_STRING = Claim(Term(Op.TYPE, ("string",)))


class Search(Protocol):
    budget: ComparisonLimit

    def find(self, claims: list[Claim], place: Place) -> Any: ...


def first_found(outcomes: Iterable[Any]) -> Any:
    result = NoValue.EMPTY
    for outcome in outcomes:
        if not isinstance(outcome, NoValue):
            return outcome
        if outcome is NoValue.UNKNOWN:
            result = outcome
    return result


def _terms(claims: list[Claim], op: Op, holds: bool) -> list[Term]:
    return [claim.term for claim in claims if claim.term.op is op and claim.holds == holds]


def _member_claims(claims: list[Claim], step: str | int) -> list[Claim]:
    return [Claim(term.parts[0], holds) for term, holds in claims if applies(term, step)]


def find_object(finder: Search, claims: list[Claim], place: Place) -> Any:
    finder.budget.spend(1 + len(claims) // 8)
    broken = _terms(claims, Op.NAMES, False) + _terms(claims, Op.OTHERS, False)
    if broken:
        outcome = first_found(_with_failing_property(finder, claims, broken[0], place))
        # One name was tried for each class of names, but a second claim on names could distinguish within a class.
        return NoValue.UNKNOWN if outcome is NoValue.EMPTY and len(_terms(claims, Op.NAMES, False)) > 1 else outcome
    present = dict.fromkeys(t.arg for t in _terms(claims, Op.REQUIRED, True) + _terms(claims, Op.PROPERTY, False))
    least, most = size_range(claims)
    if max(least, len(present)) > most:
        return NoValue.EMPTY
    found = {}
    # The last names come from the schema that is to be broken, and are the likeliest to have no value.
    for name in reversed(present):
        found[name] = _member(finder, claims, name, place)
        if found[name] is NoValue.EMPTY:
            return NoValue.EMPTY
    if any(value is NoValue.UNKNOWN for value in found.values()):
        return NoValue.UNKNOWN
    return _filled(finder, claims, dict(reversed(found.items())), least, place)


def _member(finder: Search, claims: list[Claim], name: str, place: Place) -> Any:
    finder.budget.spend(len(claims) // 32)
    if not place.allows(name) or any(term.arg == name for term in _terms(claims, Op.REQUIRED, False)):
        return NoValue.EMPTY
    rules = [Claim(term.parts[0]) for term in _terms(claims, Op.NAMES, True)]
    if rules and finder.find([Claim(one_of_values([name])), *rules], Place()) is NoValue.EMPTY:
        return NoValue.EMPTY
    return finder.find(_member_claims(claims, name), place.below(name))


def _with_failing_property(finder: Search, claims: list[Claim], broken: Term, place: Place) -> Iterator[Any]:
    """Tries the claim that some property breaks a rule as the claim that a certain one does, for each in turn."""
    rest = [claim for claim in claims if claim.term is not broken]
    on_name = [Claim(broken.parts[0], False)] if broken.op is Op.NAMES else []
    for name in itertools.chain(_known_names(claims, place), _fresh_names(finder, claims, place, on_name, [])):
        if name is NoValue.UNKNOWN:
            yield name
        elif on_name:
            if finder.find([Claim(one_of_values([name])), *on_name], Place()) is not NoValue.EMPTY:
                yield find_object(finder, [*rest, Claim(Term(Op.REQUIRED, name))], place)
        elif applies(broken, name):
            yield find_object(finder, [*rest, Claim(Term(Op.PROPERTY, name, broken.parts), False)], place)


def _known_names(claims: list[Claim], place: Place) -> list[str]:
    names = [term.arg for term, _ in claims if term.op in (Op.PROPERTY, Op.REQUIRED)]
    names += [name for term, _ in claims if term.op is Op.OTHERS for name in term.arg.names]
    return list(dict.fromkeys([*names, *place.names]))


def _fresh_names(
    finder: Search, claims: list[Claim], place: Place, on_name: list[Claim], taken: list[str]
) -> Iterator[Any]:
    """Yields a name that no schema mentions, for each combination of the patterns that it can match or miss."""
    if not place.free:
        return
    selectors = [term.arg for term in [*(claim.term for claim in claims), *place.applied] if term.op is Op.OTHERS]
    patterns = sorted({pattern for selector in selectors for pattern in selector.matching + selector.unmatched})
    rules = [_A_STRING, Claim(one_of_values(_known_names(claims, place) + taken), False), *on_name]
    rules += [Claim(term.parts[0]) for term in _terms(claims, Op.NAMES, True)]
    terms = [Term(Op.PATTERN, pattern, kinds=("string",)) for pattern in patterns]
    for signs in itertools.product([False, True], repeat=len(terms)):
        name = finder.find([*rules, *map(Claim, terms, signs)], Place())
        if name is not NoValue.EMPTY:
            yield name


def _filled(finder: Search, claims: list[Claim], found: dict[str, Any], least: int, place: Place) -> Any:
    shortfall = NoValue.EMPTY
    names: Iterable[Any] = _known_names(claims, place)
    for round_number in itertools.count():
        before = len(found)
        for name in names:
            if len(found) >= least:
                break
            if name not in found:
                value = name if name is NoValue.UNKNOWN else _member(finder, claims, name, place)
                if not isinstance(value, NoValue):
                    found[name] = value
                elif value is NoValue.UNKNOWN:
                    shortfall = value
        if len(found) >= least or (round_number and len(found) == before):
            break
        names = _fresh_names(finder, claims, place, [], list(found))
    return found if len(found) >= least else shortfall


def find_array(finder: Search, claims: list[Claim], place: Place) -> Any:
    finder.budget.spend(1 + len(claims) // 8)
    tail = max(first_of_tail(claim.term for claim in claims), place.tail)
    if broken := _terms(claims, Op.ITEMS, False):
        rest = [claim for claim in claims if claim.term is not broken[0]]
        failing = (Claim(Term(Op.ITEM, index, broken[0].parts), False) for index in range(broken[0].arg, tail + 1))
        return first_found(find_array(finder, [*rest, item_claim], place) for item_claim in failing)
    least, most = size_range(claims)
    repeats = bool(_terms(claims, Op.UNIQUE, False))
    least = max(least, 2 * repeats, *(term.arg + 1 for term in _terms(claims, Op.ITEM, False)))
    if least > most:
        return NoValue.EMPTY
    items = [finder.find(_member_claims(claims, i), place.below(i)) for i in range(min(least, tail + 1))]
    for outcome in NoValue:
        if any(item is outcome for item in items):
            return outcome
    finder.budget.spend(least // 8)
    items += items[-1:] * (least - len(items))
    if repeats:
        return _with_repeat(finder, claims, items, place)
    return _without_repeats(finder, claims, items, place) if _terms(claims, Op.UNIQUE, True) else items


def _with_repeat(finder: Search, claims: list[Claim], items: list[Any], place: Place) -> Any:
    for pair in itertools.combinations(range(len(items)), 2):
        twin = finder.find([claim for index in pair for claim in _member_claims(claims, index)], place.below(pair[0]))
        if not isinstance(twin, NoValue):
            return [twin if index in pair else item for index, item in enumerate(items)]
    longer = Claim(Term(Op.SIZE, (1, len(items) + 1)))
    tail = first_of_tail(claim.term for claim in claims)
    found = find_array(finder, [*claims, longer], place) if len(items) < tail + 2 else NoValue.UNKNOWN
    return NoValue.UNKNOWN if isinstance(found, NoValue) else found


def _without_repeats(finder: Search, claims: list[Claim], items: list[Any], place: Place) -> Any:
    alike = not place.tail and not first_of_tail(claim.term for claim in claims)
    for index in range(1, len(items)):
        finder.budget.spend(index)
        unused = Claim(one_of_values(items[:index]), False)
        items[index] = finder.find([*_member_claims(claims, index), unused], place.below(index))
        if isinstance(items[index], NoValue):
            return items[index] if alike else NoValue.UNKNOWN
    return items
