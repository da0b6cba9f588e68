"""Holds an operation's path, and tells whether the values that fill it would lead to another operation."""

import fnmatch
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote

from msgspec import Struct

STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
_DOTS = re.compile(r"(?:^|[/\\])\.\.?\s*(?:;[^/]*)?(?:[/\\]|$)")
_MAX_BRANCHES = 50


class Variable(NamedTuple):
    name: str
    spans_segments: bool


class Template(Struct, frozen=True, gc=False):
    """A path and a query, as literals and variables. The literals are percent-encoded."""

    path: tuple[str | Variable, ...]
    query: tuple[str | Variable, ...]
    shape: tuple[str, ...]
    """Each segment of the path as a glob, decoded and in lower case. `/Users/{id}` is `("users", "?*")`."""

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in (*self.path, *self.query) if isinstance(each, Variable)))

    @property
    def spans_segments(self) -> bool:
        return any(isinstance(each, Variable) and each.spans_segments for each in self.path)

    @property
    def query_names(self) -> list[str]:
        literal = "".join(each for each in self.query if isinstance(each, str))
        return [unquote(pair.partition("=")[0]) for pair in literal.split("&") if pair]


def has_dot_segment(decoded_path: str) -> bool:
    """Also finds `..;x` and `\\..\\`, since Tomcat drops what follows a `;` and some servers take a backslash for a
    slash.
    """
    return "." in decoded_path and _DOTS.search(decoded_path) is not None


def segments_of(path: str) -> tuple[str, ...]:
    return tuple(filter(None, path.split("/")))


def _readings(path: str) -> set[tuple[str, ...]]:
    """The segments that one server or another finds in a path.

    Some decode it before they split it, and some after. Express and ASP.NET ignore case, Tomcat drops what follows a
    `;`, and Starlette a line break at the end.
    """
    as_sent = segments_of(path.lower())
    if "%" not in path and ";" not in path:
        return {as_sent}
    readings = {
        segments_of(unquote(path).lower()),
        tuple(unquote(each).lower() for each in as_sent),
        tuple(unquote(each.partition(";")[0] or each).lower() for each in as_sent),
    }
    return readings | {tuple(filter(None, map(str.strip, reading))) for reading in readings}


def _is_pattern(segment: str) -> bool:
    return "?*" in segment or "[" in segment


def _precision(segment: str) -> float:
    return len(segment.replace("?*", "")) if "?*" in segment else math.inf


def _gives_way(other: tuple[str, ...], own: tuple[str, ...]) -> bool:
    """Whether every server prefers the path `own` to `other` where both match.

    All prefer `/users/me` to `/users/{id}`, but between `/a/{x}` and `/{y}/b` they disagree.
    """
    return len(other) == len(own) and all(
        mine == its or _precision(mine) > _precision(its) for mine, its in zip(own, other, strict=True)
    )


class Routes:
    """The paths of all a document's operations of one method, published or not, as a tree of segments."""

    __slots__ = ("_literal", "_patterned", "_shape")

    def __init__(self) -> None:
        self._literal: dict[str, Routes] = {}
        self._patterned: dict[str, Routes] = {}
        self._shape: tuple[str, ...] | None = None

    def add(self, shape: tuple[str, ...]) -> None:
        branch = self
        for segment in shape:
            holder = branch._patterned if _is_pattern(segment) else branch._literal
            branch = holder.setdefault(segment, Routes())
        branch._shape = shape

    def has_rival(self, own: tuple[str, ...]) -> bool:
        """Whether plain values, each within one segment, might turn this path into another operation's.

        The answer errs towards yes. It is found when the tool is published, and spares most calls `leads_elsewhere`.
        """
        branches = [self]
        for segment in own:
            following: list[Routes] = []
            for branch in branches:
                if _is_pattern(segment):
                    following += islice(branch._literal.values(), _MAX_BRANCHES + 1)
                elif segment in branch._literal:
                    following.append(branch._literal[segment])
                following += islice(branch._patterned.values(), _MAX_BRANCHES + 1)
            if len(branches := following) > _MAX_BRANCHES:
                return True
        return any(each._shape not in (None, own) and not _gives_way(each._shape or (), own) for each in branches)

    def leads_elsewhere(self, own: tuple[str, ...], path: str) -> bool:
        """Whether some server would route this percent-encoded path to another operation than the one with the shape
        `own`.
        """
        return any(
            other != own and not _gives_way(other, own)
            for reading in _readings(path)
            for other in self._matching(reading)
        )

    def _matching(self, segments: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        branches = [self]
        for segment in segments:
            following = []
            for branch in branches:
                if segment in branch._literal:
                    following.append(branch._literal[segment])
                for pattern, other in branch._patterned.items():
                    if pattern == "?*" or fnmatch.fnmatchcase(segment, pattern):
                        following.append(other)
            if not (branches := following):
                break
        return (branch._shape for branch in branches if branch._shape is not None)
