"""Makes findings, the one type for something that is wrong in a document."""

from typing import Any, Literal, NamedTuple

from bundlegate.jsontext import Path, dotted, pointer, value_at
from bundlegate_contract.finding_schema import Finding

__all__ = ["Finding", "Place", "Severity", "finding", "first_findings", "tool_name_at"]

Severity = Literal["error", "warning"]
_MAX_NAME_LENGTH = 200
_MAX_LISTED = 200


def finding(rule: str, at: str, tool: str | None, message: str, severity: Severity = "error") -> Finding:
    return Finding(rule=rule, severity=severity, pointer=at, tool=tool, message=message)


def first_findings(findings: tuple[Finding, ...]) -> dict[str, Any]:
    """The fields with which a report of bounded size tells of any number."""
    return {"findingCount": len(findings), "findings": list(findings[:_MAX_LISTED])}


class Place(NamedTuple):
    """A place in a document. `problem` continues a sentence that starts with the name of the field at `steps`."""

    manifest: Any = None
    """Where the document is a manifest, this gives a finding its tool."""
    path: Path = ()
    whole: str = "The manifest"

    def below(self, *steps: str | int) -> "Place":
        return Place(self.manifest, (*self.path, *steps), self.whole)

    def error(self, rule: str, steps: Path, problem: str) -> Finding:
        return self._finding("error", rule, (*self.path, *steps), problem)

    def warning(self, rule: str, steps: Path, problem: str) -> Finding:
        return self._finding("warning", rule, (*self.path, *steps), problem)

    def _finding(self, severity: Severity, rule: str, path: Path, problem: str) -> Finding:
        subject = dotted(path[2:] if path[:1] == ("tools",) and path[2:] else path) or self.whole
        return finding(rule, pointer(path), tool_name_at(self.manifest, path), f"{subject} {problem}", severity)


def tool_name_at(manifest: Any, path: Path) -> str | None:
    name = value_at(manifest, (*path[:2], "name")) if path[:1] == ("tools",) and path[1:] else None
    return name[:_MAX_NAME_LENGTH] if isinstance(name, str) else None
