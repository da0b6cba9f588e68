"""What a pattern is made of, once flags and shorthands are spelt out."""

from dataclasses import dataclass

from bundlegate.schemas.patterns.charsets import Ranges


@dataclass(frozen=True, slots=True)
class Chars:
    ranges: Ranges


@dataclass(frozen=True, slots=True)
class Edge:
    start: bool
    """Of the whole text. False is its end."""


@dataclass(frozen=True, slots=True)
class Sequence:
    parts: tuple["Tree", ...]


@dataclass(frozen=True, slots=True)
class Either:
    parts: tuple["Tree", ...]


@dataclass(frozen=True, slots=True)
class Repeat:
    body: "Tree"
    least: int
    most: float
    greedy: bool = True
    groups: range = range(0)
    """Those inside the body, which each round forgets."""


@dataclass(frozen=True, slots=True)
class Group:
    body: "Tree"
    number: int


@dataclass(frozen=True, slots=True)
class Look:
    body: "Tree"
    behind: bool
    negative: bool


@dataclass(frozen=True, slots=True)
class Atomic:
    body: "Tree"


@dataclass(frozen=True, slots=True)
class Backreference:
    group: int | str
    any_case: bool


Tree = Chars | Edge | Sequence | Either | Repeat | Group | Look | Atomic | Backreference
START, FINISH = Edge(True), Edge(False)


def is_anchored(tree: Tree) -> bool:
    """Whether a match can only begin at the start of the text."""
    match tree:
        case Sequence(parts):
            return bool(parts) and is_anchored(parts[0])
        case Either(parts):
            return all(map(is_anchored, parts))
        case Group(body) | Atomic(body):
            return is_anchored(body)
    return tree == START
