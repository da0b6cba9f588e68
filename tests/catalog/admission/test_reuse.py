import asyncio
import json
import random
from collections import Counter

import msgspec
import pytest

from bundlegate.catalog.admission import manifest as admission
from bundlegate.catalog.admission.bundles import admit
from bundlegate.catalog.admission.verdicts import AdmissionSettings, Refusal
from bundlegate.catalog.advice import warnings
from bundlegate.gateway.registry.advisor import Advisor
from bundlegate.sources.kinds import translator_of
from tests.catalog.admission.judging import BASE, BUNDLE, admitted, config_of
from tests.support.manifests import manifest, tool

NAMES = [*(f"a_{n}" for n in range(12)), "b.1", "b.2"]
FIELDS = [
    {"type": "string", "format": "date"},
    {"type": "integer", "maximum": 5, "default": 6},
    {"type": "string", "x-mcp-header": "Region"},
    {"type": "array", "items": {"type": "array", "items": {"type": "array"}}},
    {"type": "string", "description": "계약 번호"},
]
FAULTY_FIELDS = [{"type": "string", "pattern": "("}, {"$ref": "#/nowhere"}, {"type": "string", "maxlength": 3}]
ARGUMENTS = [{}, {"q": "2020-01-01"}, {"q": "no date"}, {"q": 9}, {"q": [[[]]]}]


def some_tool(rng):
    field = rng.choice(FAULTY_FIELDS if rng.random() < 0.1 else FIELDS)
    meta = rng.choice([{}, {}, {}, {"enabled": False}, {"aliases": [rng.choice(NAMES)]}, {"endpoint": "own"}])
    others = {"description": 7} if rng.random() < 0.05 else {}
    return tool(rng.choice(NAMES), meta=meta, inputSchema={"type": "object", "properties": {"q": field}}, **others)


def as_manifest(tools, rng):
    head = rng.choice([{}, {}, {}, {"revision": "2"}, {"endpoint": "v2"}, {"revision": 2}])
    return manifest(*tools, **head)


def as_document(tools, rng):
    def operation(each):
        parameter = {"name": "q", "in": "query", "schema": each["inputSchema"]["properties"]["q"]}
        return {"get": {"operationId": each["name"], "parameters": [parameter], "responses": {}}}

    paths = {f"/{each['name']}": operation(each) for each in tools}
    return {"openapi": "3.1.0", "info": {"title": "t", "version": rng.choice("11112")}, "paths": paths}


def as_listing(tools, rng):
    info = {"name": "t", "version": rng.choice("11112")}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    return {"serverListing": 1, "hello": hello, "tools": tools}


KINDS = {
    "manifest": (as_manifest, BUNDLE),
    "openapi": (as_document, {"id": "test", "openapiUrl": f"{BASE}/api", "baseEndpoint": BASE}),
    "mcp": (as_listing, {"id": "test", "mcpUrl": f"{BASE}/mcp"}),
}


def some_config(bundle, rng):
    own = [{"exclude": ["a_1*"]}, {"include": ["a_*"]}, {"namePrefix": "a"}, {"assertFormats": True}, *[{}] * 4]
    moved = {"baseEndpoint": f"{BASE}/moved"} if "baseEndpoint" in bundle and rng.random() < 0.2 else {}
    limits = {"maxJsonDepth": 8} if rng.random() < 0.1 else {}
    return config_of(bundles=[bundle | rng.choice(own) | moved], limits=limits)


def history(kind, steps):
    """Each step's translation and terms. One tool comes, goes or moves at a time."""
    rng, tools, (document, bundle) = random.Random(15), [], KINDS[kind]
    for _ in range(steps):
        if len(tools) > 3 or (tools and rng.random() < 0.2):
            tools.pop(rng.randrange(len(tools)))
        tools.insert(rng.randint(0, len(tools)), some_tool(rng))
        config = some_config(bundle, rng)
        text = json.dumps(document(tools, rng)).encode()
        yield translator_of(config.bundles[0], config.limits)(text), AdmissionSettings.by_bundle(config)["test"]


def observed(verdict):
    if isinstance(verdict, Refusal):
        return verdict
    tools = [
        msgspec.structs.asdict(each) | {"arguments": [each.arguments.mismatch(value) for value in ARGUMENTS]}
        for each in verdict.tools
    ]
    return tools, {name: getattr(verdict, name) for name in verdict.__slots__ if name not in ("tools", "cache")}


@pytest.mark.parametrize("kind", KINDS)
def test_admission_with_reuse_equals_admission_from_nothing(kind):
    earlier, seen = None, Counter()
    for translation, terms in history(kind, 300):
        verdict = admit(translation, terms, earlier)
        assert observed(verdict) == observed(admit(translation, terms))
        if isinstance(verdict, Refusal) or verdict.left_out:
            seen["faulty"] += 1
        if not isinstance(verdict, Refusal):
            before = {id(each.arguments) for each in earlier.tools} if earlier else ()
            seen.update("reused" if id(each.arguments) in before else "judged" for each in verdict.tools)
            earlier = verdict
    assert min(seen["faulty"], seen["reused"], seen["judged"]) > 10, seen


@pytest.mark.parametrize("kind", KINDS)
def test_another_exclude_judges_no_tool_again(kind, monkeypatch):
    document, bundle = KINDS[kind]
    tools = [tool(name, inputSchema={"type": "object", "properties": {"q": FIELDS[0]}}) for name in NAMES[:3]]
    text = json.dumps(document(tools, random.Random(1))).encode()

    def under(earlier, **settings):
        config = config_of(bundles=[bundle | settings])
        return admit(
            translator_of(config.bundles[0], config.limits)(text), AdmissionSettings.by_bundle(config)["test"], earlier
        )

    whole = under(None)
    monkeypatch.setattr(admission, "ToolReview", None)
    assert [each.name for each in under(whole, exclude=["a_1"]).tools] == ["a_0", "a_2"]


async def warnings_from(advisor, bundle):
    advisor.note(bundle)
    while not advisor.warnings:  # noqa: ASYNC110 - no event marks it
        await asyncio.sleep(0.001)
    return advisor.warnings["test"]


def test_warnings_with_reuse_equal_warnings_from_nothing(monkeypatch):
    rng, reads, read_tool = random.Random(15), [], warnings.read_tool
    monkeypatch.setattr(warnings, "read_tool", lambda *given: reads.append(given) or read_tool(*given))

    def warned_of(number):
        schema = {"type": "object", "properties": {"q": rng.choice(FIELDS)}}
        return tool(f"t{rng.choice('._')}{number}", inputSchema=schema, meta={"timeoutMillis": 1000 * (number % 9 + 1)})

    async def run():
        tools, lasting, spared = [warned_of(n) for n in range(80)], Advisor(config_of()), 0
        for number in range(80, 100):
            tools.pop(rng.randrange(len(tools)))
            tools.insert(rng.randrange(len(tools)), warned_of(number))
            bundle = admitted(manifest(*tools), exclude=rng.choice([[], ["t.*"], ["*1"]]))
            lasting.config = config_of(maxTimeoutMillis=rng.choice([5000, *[30_000] * 5]))
            expected = await warnings_from(Advisor(lasting.config), bundle)
            reads.clear()
            assert await warnings_from(lasting, bundle) == expected
            spared += len(tools) - len(reads)
        return spared

    assert asyncio.run(run()) > 300
