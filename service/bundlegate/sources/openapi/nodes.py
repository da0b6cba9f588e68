"""A value in a document, with its place. A document is not trusted to have the shape that OpenAPI gives it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from bundlegate.admission.bundles import LEFT_OUT
from bundlegate.findings import Finding, finding
from bundlegate.jsontext import Path, pointer

DROPPED = "dropped-keyword"


class Node(NamedTuple):
    value: Any
    path: Path = ()
    file: str = ""
    """Relative to the document, and empty in the document itself."""

    def at(self, key: str) -> "Node":
        return Node(self.get(key), (*self.path, key), self.file)

    def get(self, key: str) -> Any:
        return self.value.get(key) if type(self.value) is dict else None

    def text(self, key: str) -> str:
        """Empty unless the member is a string."""
        return value if type(value := self.get(key)) is str else ""

    def texts(self, key: str) -> list[str]:
        values = self.get(key)
        return [each for each in (values if type(values) is list else [values]) if type(each) is str]

    def flag(self, key: str) -> bool:
        return self.get(key) in (True, "true")

    def members(self, key: str | None = None) -> Iterator[tuple[str, "Node"]]:
        holder = self.at(key) if key else self
        return ((name, holder.at(name)) for name in (holder.value if type(holder.value) is dict else ()))

    def items(self, key: str) -> list["Node"]:
        values = self.get(key)
        listed = enumerate(values if type(values) is list else ())
        return [Node(value, (*self.path, key, index), self.file) for index, value in listed]

    @property
    def pointer(self) -> str:
        return f"{self.file}#{pointer(self.path)}" if self.file else pointer(self.path)

    def dropped(self, problem: str, tool: str | None = None) -> Finding:
        return finding(DROPPED, self.pointer, tool, problem, "warning")


class LeftOutError(Exception):
    """An operation cannot be served faithfully."""

    def __init__(self, at: Node, reason: str, rule: str = LEFT_OUT) -> None:
        super().__init__(reason)
        self.pointer = at.pointer
        self.rule = rule

    def finding(self, subject: str, tool: str | None) -> Finding:
        return finding(self.rule, self.pointer, tool, f"{subject} is left out: {self}", "warning")
