"""A damaged or hostile document gives tools or findings, for work in proportion to its size."""

import gzip
import random
from collections import Counter

import pytest

from bundlegate.sources.openapi.reading import read_document
from bundlegate_contract.config_schema import Limits
from tests.sources.openapi.documents import STRING, body, document, judged, operation, posting, record, ref, rules
from tests.sources.openapi.mutations import mutated
from tests.support.needs import outside_data


@pytest.mark.parametrize(
    "name",
    [
        "springdoc-polymorphic-31.json",
        "springdoc-multipart-31.json",
        "springfox-cyclic.json",
        "ogen-swagger-petstore.yaml",
    ],
)
def test_damaged_document_gives_tools_or_findings(name):
    real = read_document(gzip.decompress(outside_data(f"data/openapi/{name}.gz").read_bytes()), Limits())
    chance, seen = random.Random(name), Counter()
    for _ in range(100):
        verdict = judged(mutated(real, chance), outputSchemas=True)
        seen.update(served=bool(getattr(verdict, "tools", ())), found=bool(verdict.findings))
    assert min(seen["served"], seen["found"]) > 10


def sharing(schema, schemas, count=500):
    paths = {f"/{n}": {"post": operation(name=f"n{n}", requestBody=body(schema))} for n in range(count)}
    return document(paths, schemas)


def marking(level):
    """Each level doubles the sets of properties that are hidden from the next."""
    below = ref(f"S{level + 1}")
    marked = {"allOf": [below], "properties": {f"a{level}": {"readOnly": True}}}
    return {"oneOf": [marked, below], "required": [f"a{n}" for n in range(40)]}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (posting(ref("S0"), schemas={f"S{n}": marking(n) for n in range(40)}), "out of all proportion"),
        (sharing({"allOf": [ref("A")]}, {"A": record(a={**STRING, "enum": [[]] * 50_000})}), "out of all proportion"),
        (sharing({"allOf": [ref("A")]}, {"A": record(a={"example": [1] * 500_000})}), "out of all proportion"),
        (sharing(record(a=ref("A")), {"A": record(**{f"a{n}": STRING for n in range(2000)})}), "16-fold"),
        (sharing(STRING, {}) | {"servers": [{"url": "/" + "a" * 200_000}]}, "out of all proportion"),
    ],
    ids=["readings", "enum", "example", "shared", "server"],
)
def test_document_that_multiplies_itself_is_refused(given, words):
    (found,) = judged(given).findings
    assert (found.rule, words in found.message) == ("manifest-too-large", True)


def test_thousands_of_short_operations_may_share_a_body():
    given = sharing(ref("A"), {"A": record(**{f"a{n}": STRING for n in range(40)})}, 3000)
    assert len(judged(given).tools) == 3000


def nested(levels, wrap):
    value = STRING
    for _ in range(levels):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    "schemas",
    [
        {f"S{n}": ref(f"S{n + 1}") for n in range(5000)},
        {f"S{n}": {"allOf": [ref(f"S{n + 1}")]} for n in range(5000)},
        {"S0": {"allOf": [record(**{f"a{n}": STRING}) for n in range(5000)]}},
        {"S0": nested(110, lambda inner: {"type": "array", "nullable": True, "items": inner})},
        {f"S{n}": record(a=ref(f"S{n + 1}")) for n in range(15)} | {"S15": {"default": nested(120, lambda x: [x])}},
    ],
    ids=["references", "allOf", "wide", "nullable", "inlined"],
)
def test_schema_past_a_limit_costs_one_tool(schemas):
    given = posting(record(v=ref("S0")), schemas=schemas)
    given["paths"]["/good"] = {"get": operation(name="good")}
    bundle = judged(given)
    assert ([tool.name for tool in bundle.tools], [found.tool for found in bundle.findings]) == (["good"], ["op"])


def test_huge_number_is_not_spelt_out_and_costs_no_tool():
    bundle = judged(posting(record(v={"type": "integer", "enum": ["1e4000", 1], "maxLength": 10**400})))
    assert (len(bundle.tools[0].public) < 1000, rules(bundle)) == (True, ["dropped-keyword"])
