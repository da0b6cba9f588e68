"""Checks each default and example against the subschema that holds it."""

import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from bundlegate.findings import Finding, Place
from bundlegate.jsontext import Path, dotted, encode, pointer
from bundlegate.schemas.compiling import DEFAULT_DIALECT
from bundlegate.schemas.faults import Fault
from bundlegate.schemas.validation import ToolSchema, admit_schema
from bundlegate.schemas.walking import Schema, walk
from bundlegate_contract.config_schema import Limits

# Admission bounds the work on each part of a value. These bound the parts, and the values.
_MAX_VALUE_BYTES = 4096
_MAX_CPU_SECONDS = 1.0
_ID = "https://bundlegate.invalid/schema"


def failing_samples(schema: Schema, limits: Limits, at: Place) -> Iterator[Finding]:
    holders = [(path, samples) for path, node in walk(schema) if (samples := list(_samples(node)))]
    if not holders or (probe := _probe(schema, [path for path, _ in holders], limits)) is None:
        return
    deadline = time.process_time() + _MAX_CPU_SECONDS
    for index, (path, samples) in enumerate(holders):
        for rule, steps, value in samples:
            if time.process_time() > deadline:
                return
            wrapped = {f"at{index}": value}
            if len(encode(value)) <= _MAX_VALUE_BYTES and not probe.validator.is_valid(wrapped):
                yield at.warning(rule, (*path, *steps), f"fails its own schema: {_reason(probe.faults(wrapped)[0])}.")


def _samples(node: Schema) -> Iterator[tuple[str, Path, Any]]:
    if "default" in node:
        yield "invalid-default", ("default",), node["default"]
    if node.get("example") is not None:
        yield "invalid-example", ("example",), node["example"]
    if isinstance(examples := node.get("examples"), list):
        yield from (("invalid-example", ("examples", index), value) for index, value in enumerate(examples))


def _probe(schema: Schema, paths: list[Path], limits: Limits) -> ToolSchema | None:
    """One schema with a property for each of these subschemas.

    It passes admission itself, because a subschema that the tool's root never reaches may loop or fan out too.
    """
    base = str(schema.get("$id", "")).partition("#")[0] or _ID
    probe = {
        "$schema": schema.get("$schema", DEFAULT_DIALECT),
        "definitions": {"tool": {**schema, "$id": base}},
        "properties": {f"at{index}": {"$ref": f"{base}#{quote(pointer(path))}"} for index, path in enumerate(paths)},
    }
    admitted = admit_schema(probe, encode(probe), limits, Place())
    return admitted if isinstance(admitted, ToolSchema) else None


def _reason(fault: Fault) -> str:
    # The allowed value may be the very password that another warning is about.
    problem = "is not the value of `const`" if fault.keyword == "const" else fault.problem
    return f"{dotted(fault.path[1:]) or 'it'} {problem}"
