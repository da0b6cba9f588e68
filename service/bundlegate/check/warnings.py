"""Every warning on a manifest. It may have been refused, so no field is trusted to have its type."""

import re
from collections.abc import Iterator
from typing import Any

from bundlegate.admission.projection import SCHEMA_FIELDS
from bundlegate.check.credentials import credentials
from bundlegate.check.samples import failing_samples
from bundlegate.check.schema_warnings import mistakes, unportable, unportable_input
from bundlegate.check.spelling import MANIFEST_FIELDS, misspelt, misspelt_in_tool
from bundlegate.findings import Finding, Place
from bundlegate.jsontext import Path, value_at
from bundlegate_contract.config_schema import Limits

_UNPORTABLE_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")


def warnings_on(document: Any, limits: Limits) -> list[Finding]:
    root = Place(document)
    findings = [*misspelt(document, MANIFEST_FIELDS, (), root), *credentials(document, root)]
    for path, tool in tools_of(document):
        findings += _on_tool(tool, limits, root.below(*path))
    return findings


def tools_of(document: Any) -> list[tuple[Path, dict[str, Any]]]:
    tools = value_at(document, ("tools",))
    entries = enumerate(tools if isinstance(tools, list) else ())
    return [(("tools", index), tool) for index, tool in entries if isinstance(tool, dict)]


def _on_tool(tool: dict[str, Any], limits: Limits, at: Place) -> Iterator[Finding]:
    yield from misspelt_in_tool(tool, at)
    if all(value_at(tool, ("annotations", hint)) is True for hint in ("readOnlyHint", "destructiveHint")):
        problem = "is true, and so is readOnlyHint. Set one of them to false."
        yield at.warning("contradictory-annotations", ("annotations", "destructiveHint"), problem)
    # No client is troubled by a tool that it is never shown.
    listed = all(value_at(tool, ("_meta", switch)) is not False for switch in ("enabled", "listed"))
    if listed and isinstance(name := tool.get("name"), str) and _UNPORTABLE_CHARACTER.search(name):
        problem = "has a character that OpenAI's and Anthropic's APIs refuse. Use only letters, digits, _ and -."
        yield at.warning("unportable-name", ("name",), problem)
    for field in SCHEMA_FIELDS:
        if isinstance(schema := tool.get(field), dict):
            yield from _on_schema(schema, limits, at.below(field), listed=listed, is_input=field == "inputSchema")


def _on_schema(schema: dict[str, Any], limits: Limits, at: Place, *, listed: bool, is_input: bool) -> Iterator[Finding]:
    yield from mistakes(schema, at)
    yield from failing_samples(schema, limits, at)
    if listed:
        yield from unportable(schema, at)
    if listed and is_input:
        yield from unportable_input(schema, at)
