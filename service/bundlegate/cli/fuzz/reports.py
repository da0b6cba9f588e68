"""What a run has found, for people and as JUnit XML. A service's words stay text in both."""

from collections.abc import Callable, Iterator, Sequence
from xml.etree import ElementTree

from rich.text import Text

from bundlegate.cli.check.escaping import inert
from bundlegate.cli.fuzz.cases import Arguments
from bundlegate.cli.fuzz.search import Fault, Report

Repeat = Callable[[str, Arguments], str]
"""The command that calls a tool with these arguments."""
_MAX_REASON_LENGTH = 300


def never_succeeded(report: Report) -> bool:
    return report.calls > 0 and not report.successes


def as_text(reports: Sequence[Report], repeat: Repeat) -> Iterator[Text]:
    for report in reports:
        for fault in report.faults:
            lines = "".join(f"  {line}\n" for line in _details(report, fault, repeat))
            yield Text.assemble((fault.verdict.kind, "bold red"), " ", (inert(report.name), "bold"), "\n", lines)
    for report in reports:
        for label, words in _notes(report):
            yield Text.assemble((label, "bold yellow"), " ", (inert(report.name), "bold"), f": {words}")


def summary(reports: Sequence[Report]) -> str:
    called, faults = sum(each.calls > 0 for each in reports), sum(len(each.faults) for each in reports)
    others = {
        "skipped": sum(bool(each.skipped) for each in reports),
        "never succeeded": sum(map(never_succeeded, reports)),
        "unfinished": sum(bool(each.stopped) for each in reports),
    }
    rest = "".join(f", {count} {label}" for label, count in others.items() if count)
    calls = sum(each.calls for each in reports)
    return f"{_counted(faults, 'fault')} in {_counted(calls, 'call')}. {_counted(called, 'tool')} called{rest}."


def as_junit(
    reports: Sequence[Report],
    repeat: Repeat,
    seed: int,
    problem: str = "",
    *,
    strict: bool = False,
    exports: Sequence[str] = (),
) -> bytes:
    """`problem` is why the run as a whole shows nothing, and `exports` say what the commands need."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="bundlegate fuzz")
    ElementTree.SubElement(ElementTree.SubElement(suite, "properties"), "property", name="seed", value=str(seed))
    for report in reports:
        name, seconds = inert(report.name), f"{report.seconds:.3f}"
        case = ElementTree.SubElement(suite, "testcase", classname="fuzz", name=name, time=seconds)
        notes = "\n".join(f"{label}: {words}" for label, words in _notes(report))
        if report.faults:  # most readers show only one failure of a case
            kinds = ", ".join(dict.fromkeys(fault.verdict.kind for fault in report.faults))
            failure = ElementTree.SubElement(case, "failure", type=report.faults[0].verdict.kind, message=kinds)
            failure.text = "\n\n".join(
                [*("\n".join(_details(report, fault, repeat)) for fault in report.faults), *exports]
            )
        elif report.stopped:
            ElementTree.SubElement(case, "error", message=_short(report.stopped))
        elif strict and never_succeeded(report):
            ElementTree.SubElement(case, "failure", type="never-succeeded", message=notes)
        elif report.skipped or never_succeeded(report):
            ElementTree.SubElement(case, "skipped", message=notes)
        if notes:
            ElementTree.SubElement(case, "system-out").text = notes
    if problem:
        case = ElementTree.SubElement(suite, "testcase", classname="fuzz", name="the run")
        ElementTree.SubElement(case, "error", message=_short(problem))
    for count, tag in {
        "tests": "testcase",
        "failures": "*/failure",
        "errors": "*/error",
        "skipped": "*/skipped",
    }.items():
        suite.set(count, str(len(suite.findall(tag))))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _details(report: Report, fault: Fault, repeat: Repeat) -> Iterator[str]:
    yield from (f"| {_short(line)}" for line in fault.verdict.text.split("\n"))
    if fault.cases > 1:
        yield f"{fault.cases} cases failed in this way."
    elif not fault.repeats:
        yield "It was seen only once, so it may depend on timing or on earlier calls."
    yield repeat(report.name, fault.arguments)


def _notes(report: Report) -> Iterator[tuple[str, str]]:
    if report.skipped:
        yield "skipped", report.skipped
    if never_succeeded(report):
        advice = ""
        if refusal := report.refusal:
            remedy = "Check the credentials." if refusal.lacks_credentials else "Give its schema examples that work."
            advice = f" {remedy} It said: {_short(refusal.text)}"
        yield "never succeeded", f"in {_counted(report.calls, 'call')}.{advice}"
    if report.stopped:
        yield "unfinished", _short(report.stopped)
    yield from (("note", remark) for remark in report.remarks)


def _short(text: str) -> str:
    return inert(text if len(text) <= _MAX_REASON_LENGTH else text[:_MAX_REASON_LENGTH] + "…")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
