"""Turns patterns into automata, to find a string that matches some and not others, or to prove that none exists.

The libraries for this support neither anchors and unanchored search nor the character classes of ECMA-262.
"""

from dataclasses import replace

from bundlegate.schemas.compiling import IN_WORKER, Validator
from bundlegate.schemas.inclusion.terms import ComparisonLimit
from bundlegate.schemas.patterns import compiled
from bundlegate.schemas.patterns.automaton import Automaton, IrregularError, State
from bundlegate.schemas.patterns.parsing import parse
from bundlegate.schemas.patterns.tree import Atomic, Backreference, Either, Group, Look, Repeat, Sequence, Tree

_MAX_PLACES = 20_000


def matches(pattern: str, text: str) -> bool:
    if IN_WORKER or compiled(pattern).is_cheap:
        return compiled(pattern).search(text)
    return Validator({"pattern": pattern}).is_valid(text)


def step(machine: Automaton, state: State, letter: str, budget: ComparisonLimit) -> State:
    budget.spend(1 + len(state) // 8)
    return machine.step(state, ord(letter))


def exact(pattern: str) -> Automaton | None:
    return _automaton(parse(pattern).tree)


def approximate(pattern: str) -> Automaton | None:
    """Ignores lookarounds and backreferences. The result can suggest strings, but proves nothing."""
    return _automaton(_loosened(parse(pattern).tree))


def _automaton(tree: Tree) -> Automaton | None:
    try:
        return Automaton(tree, _MAX_PLACES)
    except IrregularError:
        return None


def _loosened(tree: Tree) -> Tree:
    match tree:
        case Look(body):
            return Either((Sequence(()), _loosened(body)))
        case Backreference():
            return Sequence(())
        case Atomic(body) | Group(body):
            return _loosened(body)
        case Repeat(body):
            return replace(tree, body=_loosened(body))
        case Sequence(parts) | Either(parts):
            return type(tree)(tuple(map(_loosened, parts)))
    return tree
