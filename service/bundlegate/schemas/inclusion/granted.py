"""Indexes what the old schema demands at one place, so that a question about one property skips the others."""

from collections.abc import Iterable
from functools import cached_property

from bundlegate.schemas.inclusion.terms import Op, Term, in_place

_NULL = Term(Op.ALL, None, [Term(Op.TYPE, ("null",))])


def beside_null(union: Term) -> Term | None:
    """Gives the other branch of a union with null, which is how generators write an optional value."""
    others = [part for part in union.parts if part.key != _NULL.key] if union.op is Op.ANY else []
    return others[0] if len(others) == 1 and len(union.parts) == 2 else None


class Granted:
    def __init__(self, terms: Iterable[Term]) -> None:
        self.terms = list(in_place(terms))
        self.keys = {term.key for term in self.terms}
        self.has_choices = any(term.op is Op.ANY and not beside_null(term) for term in self.terms)
        self._by_subject: dict[tuple[Op, object], list[Term]] = {}
        for term in self.terms:
            self._by_subject.setdefault((term.op, term.arg), []).append(term)

    def like(self, term: Term) -> list[Term]:
        return self._by_subject.get((term.op, term.arg), [])

    def without_null(self) -> "Granted":
        """What is demanded of a value that is not null."""
        return Granted(beside_null(term) or term for term in self.terms if term.op not in (Op.ALL, Op.REF))

    def excerpt(self, about: Term) -> Term:
        """Drops the optional properties that `about` does not name, so the result accepts all that the whole does."""
        return Term(Op.ALL, None, [*self._essential, *self.like(about)])

    def around(self, member: Term) -> Term:
        """Gives an excerpt in which `member`, itself an excerpt, replaces the terms about the same property."""
        others = (term for term in self._essential if (term.op, term.arg) != (member.op, member.arg))
        return Term(Op.ALL, None, [*others, member])

    @cached_property
    def _essential(self) -> list[Term]:
        return [
            term
            for term in self.terms
            if term.op not in (Op.ALL, Op.REF)
            and (term.op is not Op.PROPERTY or (Op.REQUIRED, term.arg) in self._by_subject)
        ]
