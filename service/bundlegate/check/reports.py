"""Reviews as text, JSON or GitHub annotations. A manifest's words stay data in all three."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

from bundlegate.check.review import Remark, Review
from bundlegate.check.rules import MEANINGS, RULES, Rule

_PLACES_SHOWN = 5
_STYLES = {"error": "bold red", "warning": "bold yellow"}
# CI runners obey ##[command] and ##vso[command] anywhere in a line.
_RUNNER_COMMAND = re.compile(r"#(?=#(?:vso)?\[)", re.IGNORECASE)
_DATA_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _DATA_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def as_json(reviews: Sequence[Review], *, name_bundles: bool) -> str:
    findings = [
        _entry(remark) | ({"bundle": review.name if review.is_bundle else None} if name_bundles else {})
        for review in reviews
        for remark in review.remarks
    ]
    return "\n".join(map(inert, json.dumps({"findings": findings}, ensure_ascii=False, indent=2).split("\n")))


def as_github(reviews: Sequence[Review]) -> Iterator[str]:
    for review in reviews:
        for group in _groups(review):
            first = group[0]
            properties: dict[str, object] = {"file": review.name} if review.is_file else {}
            if review.is_file and first.position:
                properties |= {"line": first.position.line, "col": first.position.column}
            lines = [f"{_place(review, remark)}: {remark.finding.message}" for remark in group[:_PLACES_SHOWN]]
            yield _command(first.severity, properties | {"title": _title(group)}, [*lines, *_rest(group)])
        yield from (_command("notice", {}, [f"{review.name}: {note}"]) for note in review.notes)


def as_text(reviews: Sequence[Review]) -> Iterator[Text]:
    """Print these without wrapping: a line that starts with a manifest's own `::` would be a workflow command."""
    for review in reviews:
        for group in _groups(review):
            severity = group[0].severity
            block = Text.assemble((severity, _STYLES[severity]), " ", (_title(group), "bold"), "\n")
            for remark in group[:_PLACES_SHOWN]:
                block.append("  at ").append(inert(_place(review, remark)), "cyan")
                block.append(f"\n     - {inert(remark.finding.message)}\n")
            yield block.append("".join(f"  {line}\n" for line in _rest(group)), "dim")
        yield from (Text.assemble(("note", "bold blue"), f" {note}\n") for note in review.notes)


def summary(reviews: Sequence[Review], *, strict: bool, unreachable: int) -> Text:
    counts = Counter(remark.severity for review in reviews for remark in review.remarks)
    tally = f"{_counted(counts['error'], 'error')}, {_counted(counts['warning'], 'warning')}."
    if unreachable:
        tally += f" {_counted(unreachable, 'bundle')} could not be checked."
    if counts["error"]:
        tally += " The gateway refuses a manifest with an error."
    elif counts["warning"]:
        tally += " Warnings fail with --strict." if strict else " Warnings fail only with --strict."
    if counts:
        tally += "\n`bundlegate check --explain RULE` explains a rule."
    failed = counts["error"] or unreachable or (strict and counts["warning"])
    return Text(tally, "red" if failed else "yellow" if counts else "green")


def explanation(rule: Rule) -> Text:
    paragraphs = [f"{rule.summary} {rule.advice}", MEANINGS[rule.severity]]
    if rule.example:
        paragraphs.append(f"Example, in bundlegate's repository: contract/examples/{rule.example}")
    heading = Text.assemble((rule.severity, _STYLES[rule.severity]), " ", (rule.id, "bold"))
    return Text("\n\n").join([heading, *map(Text, paragraphs)])


def inert(line: str) -> str:
    """With JSON's escapes in place of whatever a terminal or a CI runner would act on."""
    if not line.isprintable():
        line = "".join(character if character.isprintable() else _escaped(character) for character in line)
    return _RUNNER_COMMAND.sub(r"\\u0023", line)


def _escaped(character: str) -> str:
    return json.dumps(character)[1:-1]


def _entry(remark: Remark) -> dict[str, Any]:
    finding = remark.finding
    return {
        "rule": finding.rule,
        "severity": remark.severity,
        "pointer": finding.pointer,
        "tool": finding.tool,
        "message": finding.message,
        **(remark.position._asdict() if remark.position else {}),
    }


def _groups(review: Review) -> list[list[Remark]]:
    """Each error alone, then the warnings of each rule together."""
    groups: dict[str | int, list[Remark]] = {}
    for index, remark in enumerate(review.remarks):
        groups.setdefault(remark.finding.rule if remark.severity == "warning" else index, []).append(remark)
    return list(groups.values())


def _title(group: list[Remark]) -> str:
    rule = group[0].finding.rule
    return f"{rule} ({len(group)} times): {RULES[rule].summary}" if len(group) > 1 else rule


def _place(review: Review, remark: Remark) -> str:
    where = ":".join(map(str, [review.name, *(remark.position or ())]))
    tool = remark.finding.tool
    return " ".join(part for part in (where, remark.finding.pointer, tool and f"({tool})") if part)


def _rest(group: list[Remark]) -> list[str]:
    more = len(group) - _PLACES_SHOWN
    return [f"and {more} more, which --format json lists"] if more > 0 else []


def _command(name: str, properties: dict[str, object], lines: list[str]) -> str:
    settings = ",".join(f"{key}={inert(str(value)).translate(_PROPERTY_ESCAPES)}" for key, value in properties.items())
    message = "\n".join(map(inert, lines)).translate(_DATA_ESCAPES)
    return f"::{name} {settings}".rstrip() + f"::{message}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
