"""Applies a company's rules, and those that the contract stages, to a manifest."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from bundlegate.catalog.admission.manifest import empty
from bundlegate.catalog.admission.reading import read_manifest
from bundlegate.catalog.admission.rule_files import CONTRACT, RuleFile
from bundlegate.catalog.admission.translation import Foreign
from bundlegate.catalog.origins import at_origin
from bundlegate.catalog.tools import Staged
from bundlegate.core.findings import MAX_FAULTS, Finding, Place, Severity, finding, quotable, tool_name_at
from bundlegate.core.workers import CapReachedError
from bundlegate.schemas.compiling import Validator
from bundlegate.schemas.faults import Breach, Fault
from bundlegate_contract.config_schema import Limits

TOO_COSTLY = "rule-too-costly"
_MAX_BREACHES = 200_000
_MAX_DESCRIPTION_LENGTH = 600


@dataclass(slots=True)
class _Tally:
    description: str
    count: int = 0
    refuses: bool = False
    tools: dict[str, None] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


class Ruling:
    """Holds the breaches of the rules in one manifest, which must be readable under these limits."""

    def __init__(self, files: Sequence[RuleFile], text: bytes, limits: Limits) -> None:
        document, _ = read_manifest(text, limits)
        tools = document.get("tools") if isinstance(document, dict) else None
        tools = tools if isinstance(tools, list) else []
        # Findings need only the names.
        self._outline = {"tools": [{"name": tool.get("name")} if isinstance(tool, dict) else {} for tool in tools]}
        self._files = files
        self._enforced: list[Breach] = []
        self._staged: list[Breach] = []
        for file in files:
            self._apply(file, document)
        empty(tools)

    def _apply(self, file: RuleFile, document: Any) -> None:
        """Applies the file with and without its staged rules.

        The difference is exactly what enforcing them would add.
        """
        found = in_force = _breaches(file, file.whole, document)
        if found and file.in_force is not file.whole:
            in_force = _breaches(file, file.in_force, document)
            known = set(in_force)
            self._staged += (breach for breach in found if breach not in known)
        # Admission has already enforced the contract.
        if file.name != CONTRACT:
            self._enforced += in_force

    def errors(self, except_at: Container[str] = ()) -> Iterator[Finding]:
        errors = (self._finding(breach, "error") for breach in self._enforced)
        return (found for found in errors if found.pointer not in except_at)

    def errors_of_tools(self) -> Iterator[tuple[str, Finding]]:
        """Yields each tool's name with its first finding for each rule that it breaks."""
        counts: Counter[tuple[str, str | None]] = Counter()
        for breach in self._enforced:
            if name := tool_name_at(self._outline, breach.fault.path):
                counts[name, breach.rule] += 1
                if counts[name, breach.rule] == 1:
                    yield name, self._finding(breach, "error")

    def staged(self, foreign: Foreign | None = None) -> tuple[Staged, ...]:
        """Summarises every staged rule, including those that the manifest keeps."""
        rules = (rule for file in self._files for rule in file.named if rule.severity == "warning")
        tallies = {rule.id: _Tally(rule.description) for rule in rules}
        for breach in self._staged:
            tally = tallies.setdefault(str(breach.rule), _Tally(breach.description or ""))
            name = tool_name_at(self._outline, breach.fault.path)
            costs_tool = bool(foreign and name)
            tally.count += 1
            tally.refuses |= not costs_tool
            if name:
                tally.tools[name] = None
            if tally.count <= MAX_FAULTS:
                fate = "the tool is left out" if costs_tool else "the source is refused"
                found = self._finding(breach, "warning", f" Once this rule is enforced, {fate}.")
                tally.findings.append(in_source(found, foreign) if foreign else found)
        return tuple(
            Staged(
                rule=rule,
                description=quotable(tally.description, _MAX_DESCRIPTION_LENGTH),
                count=tally.count,
                refuses=tally.refuses or bool(foreign and 0 < len(tally.tools) == len(self._outline["tools"])),
                tools=tuple(map(quotable, tally.tools)),
                findings=tuple(tally.findings),
            )
            for rule, tally in tallies.items()
        )

    def _finding(self, breach: Breach, severity: Severity, ending: str = "") -> Finding:
        description = quotable(" ".join((breach.description or "").split()), _MAX_DESCRIPTION_LENGTH)
        problem = f"{breach.fault.problem}. {description}".rstrip() + ending
        place = Place(self._outline)
        return (place.error if severity == "error" else place.warning)(str(breach.rule), breach.fault.path, problem)


def in_source(found: Finding, foreign: Foreign) -> Finding:
    """Points a finding into the source. One that is not about a tool has no place there, and gets no pointer."""
    if found.tool:
        return at_origin(found, foreign.origins, foreign.follow)
    return finding(found.rule, "", None, found.message, found.severity)


def _breaches(file: RuleFile, rules: Validator, document: Any) -> list[Breach]:
    """A check that reaches a cap has no verdict, so it counts as a breach."""
    try:
        breaches = rules.breaches(document, _MAX_BREACHES + 1)
        if len(breaches) <= _MAX_BREACHES:
            return list(dict.fromkeys(_with_default(each, file) for each in breaches))
        problem = f"breaks the rules of {file.name} in over {_MAX_BREACHES} places"
    except CapReachedError as error:
        problem = f"cannot be checked against {file.name}: it {error}"
    return [Breach(Fault((), "", problem), TOO_COSTLY, "Simplify those rules, or split the bundle.")]


def _with_default(breach: Breach, file: RuleFile) -> Breach:
    if breach.rule:
        return breach
    description = breach.description or breach.fault.schema.get("description") or file.default.description
    return Breach(breach.fault, file.default.id, description)
