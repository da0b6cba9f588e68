"""An operation's address, and whether the values that fill it would lead to another operation."""

import fnmatch
import math
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

from bundlegate.sources.openapi.nodes import LeftOutError, Node

_VARIABLE = re.compile(r"\{((?:[^{}]|\{[^{}]*\})*)\}")
_QUERY_EXPRESSION = re.compile(r"\{[?&][^{}]*\}")
_AUTHORITY = re.compile(r"[^/]*//[^/]*|[^/.]+\.[^/]+|\{[^{}]*\}|localhost\b[^/]*")
STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
_DOTS = re.compile(r"(?:^|[/\\])\.\.?\s*(?:;[^/]*)?(?:[/\\]|$)")


class Variable(NamedTuple):
    name: str
    spans_segments: bool


class Template(NamedTuple):
    """Literal pieces are percent-encoded."""

    path: tuple[str | Variable, ...]
    query: tuple[str | Variable, ...]
    shape: tuple[str, ...]
    """Each segment of the path, decoded and in lower case, as a pattern."""

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in (*self.path, *self.query) if isinstance(each, Variable)))

    @property
    def query_names(self) -> list[str]:
        literal = "".join(each for each in self.query if isinstance(each, str))
        return [unquote(pair.partition("=")[0]) for pair in literal.split("&") if pair]


def has_dot_segment(decoded_path: str) -> bool:
    """Tomcat drops what follows a `;`, and some servers take a backslash for a slash."""
    return "." in decoded_path and _DOTS.search(decoded_path) is not None


class Server(NamedTuple):
    host: str
    """With its port, unless that is the usual one. It is empty for an address that is relative to the document."""
    path: str


def server_of(node: Node, document_url: str) -> Server:
    """From an entry of `servers`, whose variables take their defaults."""

    def default(variable: re.Match[str]) -> str:
        value = node.at("variables").at(variable[1]).get("default")
        return variable[0] if value is None else str(value)

    node.spend(len(node.text("url")) // 4)
    url = re.split("[?#]", _VARIABLE.sub(default, node.text("url").strip()))[0]
    if authority := _AUTHORITY.match(url):
        return Server(host_of(authority[0]), url[authority.end() :])
    own = urlsplit(document_url).path or "/"
    return Server("", url if url.startswith("/") or not url else urljoin(own, f"./{url}"))


def host_of(authority: str) -> str:
    return re.sub(r"^.*(?://|@)|:(?:80|443)$", "", authority).lower()


def template_of(base: str, path: str, in_query: set[str], at: Node) -> Template:
    """springfox writes `/a{?b}`, and others `/a?b={b}` or `/a#b`, to tell operations on one path apart."""
    path = _QUERY_EXPRESSION.sub("", path)
    masked = _VARIABLE.sub(lambda variable: "x" * len(variable[0]), path)
    end = len(masked.partition("#")[0])
    mark = len(masked[:end].partition("?")[0])
    path, query = base.rstrip("/") + "/" + path[:mark].removeprefix("/"), path[mark + 1 : end]
    pairs = [pair for pair in query.split("&") if pair and pair.partition("=")[0] not in in_query]
    pieces = _pieces(path)
    literal = "".join("x" if isinstance(piece, Variable) else unquote(piece) for piece in pieces)
    if has_dot_segment(literal):
        raise LeftOutError(at, "its path has a . or .. segment, and could leave baseEndpoint.")
    if "**" in literal or "{" in literal or "}" in literal:
        raise LeftOutError(at, "its path has a wildcard or a stray brace, which no argument fills.")
    globs = ("?*" if isinstance(each, Variable) else re.sub(r"[*?\[]", r"[\g<0>]", unquote(each)) for each in pieces)
    return Template(pieces, _pieces("&".join(pairs)), _segments("".join(globs).lower()))


def _pieces(text: str) -> tuple[str | Variable, ...]:
    """Also `{id:[0-9]+}`, Spring's `{*rest}`, Amazon's `{key+}` and Google's `{+name}`."""
    pieces: list[str | Variable] = []
    for index, piece in enumerate(_VARIABLE.split(text)):
        if index % 2:
            name = piece.partition(":")[0].strip()
            pieces.append(Variable(name.strip("*+"), name != name.strip("*+")))
        elif piece:
            pieces.append(quote(STRAY_PERCENT.sub("%25", piece), safe="/:@!$&'()*+,;=%"))
    return tuple(pieces)


def _segments(path: str) -> tuple[str, ...]:
    return tuple(filter(None, path.split("/")))


def _readings(path: str) -> set[tuple[str, ...]]:
    """The segments that one server or another finds in a path.

    Some decode it before they split it, and some after. Express and ASP.NET ignore case, Tomcat drops what follows a
    `;`, and Starlette a line break at the end.
    """
    as_sent = _segments(path.lower())
    if "%" not in path and ";" not in path:
        return {as_sent}
    readings = {
        _segments(unquote(path).lower()),
        tuple(unquote(each).lower() for each in as_sent),
        tuple(unquote(each.partition(";")[0] or each).lower() for each in as_sent),
    }
    return readings | {tuple(filter(None, map(str.strip, reading))) for reading in readings}


def _precision(segment: str) -> float:
    return len(segment.replace("?*", "")) if "?*" in segment else math.inf


def _gives_way(other: tuple[str, ...], own: tuple[str, ...]) -> bool:
    """All servers prefer `/users/me` to `/users/{id}`. Between `/a/{x}` and `/{y}/b` they disagree."""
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
            holder = branch._patterned if "?*" in segment or "[" in segment else branch._literal
            branch = holder.setdefault(segment, Routes())
        branch._shape = shape

    def leads_elsewhere(self, own: tuple[str, ...], path: str) -> bool:
        """`path` is percent-encoded."""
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
