"""Generates random values for a JSON Schema. Only this module needs the extra `fuzz`."""

import copy
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hypothesis
import schemathesis
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.strategies import SearchStrategy
from schemathesis import GenerationMode

from bundlegate.schemas.walking import Schema, walk

_ROOT = "#/components/schemas/root"
_URLS = ["https://host.invalid/", "https://host.invalid:8443/a%20b?c=%ED%95%9C#d"]
# A service may contact an address that it is given, so only reserved addresses that belong to nobody are used.
_ADDRESSES = {
    **dict.fromkeys(["uri", "url", "iri", "uri-reference", "iri-reference"], _URLS),
    **dict.fromkeys(["email", "idn-email"], ("a@host.invalid", "first.last+tag@sub.host.invalid")),
    **dict.fromkeys(["hostname", "idn-hostname"], ("host.invalid",)),
    "ipv4": ["192.0.2.1"],
    "ipv6": ["2001:db8::1"],
}


def keep_cache_out_of_the_working_directory() -> None:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 - Path needs a home
    set_hypothesis_home_dir(Path(cache, "bundlegate", "hypothesis"))


def ignore_other_threads_randomness() -> None:
    """Silences a false alarm: the gateway uses `random` on another thread, and Hypothesis blames a strategy for it."""
    warnings.filterwarnings("ignore", message="Do not use the `random` module inside strategies")


def values_of(schema: Schema, mode: GenerationMode = GenerationMode.POSITIVE) -> SearchStrategy[Any]:
    body = {"required": True, "content": {"application/json": {"schema": (root := _as_component(schema))}}}
    document = {
        "openapi": "3.1.0",
        "info": {"title": "values", "version": "1"},
        "paths": {"/": {"post": {"requestBody": body, "responses": {"default": {"description": "Any."}}}}},
        "components": {"schemas": {"root": copy.deepcopy(root)}},
    }
    operation = schemathesis.openapi.from_dict(document)["/"]["POST"]
    return operation.as_strategy(mode).map(lambda case: case.body)


def _as_component(schema: Schema) -> Schema:
    root = copy.deepcopy(schema)
    for _, node in walk(root):
        # OpenAPI gives readOnly and writeOnly an effect that JSON Schema does not, and the others would change how
        # references resolve.
        for keyword in ("readOnly", "writeOnly", "$id", "$schema"):
            node.pop(keyword, None)
        if isinstance(target := node.get("$ref"), str) and target.partition("/")[0] == "#":
            node["$ref"] = _ROOT + target[1:]
        if node.get("format") == "binary":
            del node["format"]
    return root


def random_arguments(schema: Schema, examples: int, seed: int) -> list[Any]:
    harmless = copy.deepcopy(schema)
    for _, node in walk(harmless):
        if (addresses := _ADDRESSES.get(str(node.get("format")))) and not node.keys() & {"enum", "const", "pattern"}:
            node["enum"] = list(addresses)
            del node["format"]
    found: list[Any] = []
    for_each(values_of(harmless), examples, seed, found.append)
    return found


def for_each(cases: SearchStrategy[Any], examples: int, seed: int, attempt: Callable[[Any], None]) -> None:
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(cases)
    def explore(case: Any) -> None:
        attempt(case)

    explore()
