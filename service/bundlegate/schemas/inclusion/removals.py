"""Finds the properties that one schema declares and another does not, whether or not it would accept them."""

from collections.abc import Iterator
from typing import NamedTuple

from bundlegate.core.jsontext import Path
from bundlegate.schemas.inclusion.declared import Place, applies, tag_of
from bundlegate.schemas.inclusion.terms import NOTHING, ComparisonLimit, Op, Term, in_place


def removed_properties(old: Term, new: Term, budget: ComparisonLimit) -> Iterator[tuple[Path, str]]:
    """Yields each removed property's path in the old schema, and its dotted place in a value."""
    pending, seen = [(Place([old]), Place([new]), "")], set()
    for before, after, subject in pending:
        if before.key == after.key or (before.key, after.key) in seen:
            continue
        seen.add((before.key, after.key))
        declared = {t.arg: t.path for t in before.applied if t.op is Op.PROPERTY and t.parts[0].key != NOTHING.key}
        patterned = [term for term in after.applied if term.op is Op.OTHERS and term.arg.matching]
        budget.spend(1 + len(before.applied) + len(after.applied) + len(declared) * len(patterned))
        if any(term.op is Op.OPAQUE and not term.path for term in after.applied):
            continue
        for name, path in declared.items():
            if name in after.properties or any(applies(term, name) for term in patterned):
                pending.append((before.below(name), after.below(name), f"{subject}.{name}"))
            elif path and _admits(after, "object"):  # The members of a const have no path: they declare nothing.
                yield path, f"{subject}.{name}".removeprefix(".")
        branches = after.branches()
        pending.extend((branch, branches[tag], subject) for tag, branch in before.branches().items() if tag in branches)
        pending.extend((*pair, subject) for pair in _untagged_pairs(before, after, set(branches), budget))
        if _admits(after, "array"):
            indexes = range(max(before.tail, after.tail) + 1)
            pending.extend((before.below(index), after.below(index), f"{subject}[]") for index in indexes)
        for term in before.applied:
            if term.op is Op.OTHERS:
                others = [
                    t.parts[0] for t in after.applied if t.op is Op.OTHERS and t.arg.matching == term.arg.matching
                ]
                pending.append((Place(term.parts), Place(others), f"{subject}.*"))


class _Branch(NamedTuple):
    term: Term
    declared: frozenset[object]
    required: frozenset[object]


def _untagged_pairs(
    before: Place, after: Place, tags: set[bytes], budget: ComparisonLimit
) -> Iterator[tuple[Place, Place]]:
    """Pairs each old branch that has no matching tag with the most similar new branches that can take its values."""
    candidates = [branch for branch in _object_branches(after) if not tag_of(branch.term)]
    if not candidates:
        return
    for old in _object_branches(before):
        budget.spend(1 + len(candidates) * (1 + len(old.declared) // 32))
        able = [new for new in candidates if new.required <= old.required]
        if able and tag_of(old.term) not in tags:
            distances = [(len(old.declared - new.declared), len(new.declared - old.declared)) for new in able]
            least = min(distances)
            nearest = [new.term for new, distance in zip(able, distances, strict=True) if distance == least]
            yield Place([old.term, *before.shared]), Place([*nearest, *after.shared])


def _object_branches(place: Place) -> Iterator[_Branch]:
    """Yields the object branches of the outermost unions. An inner union is reached when its branch is compared."""
    outside = list(in_place(place.terms))
    required = frozenset(term.arg for term in outside if term.op is Op.REQUIRED)
    unions = [term for term in outside if term.op is Op.ANY and term.path[-1:] in (("anyOf",), ("oneOf",))]
    for branch in (part for union in unions for part in union.parts):
        inside = Place([branch])
        if inside.properties or any(term.op is Op.TYPE and "object" in term.arg for term in inside.applied):
            own = (term.arg for term in in_place([branch]) if term.op is Op.REQUIRED)
            yield _Branch(branch, frozenset(inside.properties), required.union(own))


def _admits(place: Place, kind: str) -> bool:
    """Whether this kind of value is allowed. If it no longer is, that is reported once, and not for each property."""
    types = [term.arg for term in place.applied if term.op is Op.TYPE]
    return not types or any(kind in kinds for kinds in types)
