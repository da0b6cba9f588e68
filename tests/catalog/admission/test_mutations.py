import json
from collections import Counter

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bundlegate.catalog.admission.verdicts import Refusal
from bundlegate.schemas.contract import Shape
from bundlegate_contract.public_tool_schema import PublicTool
from tests.catalog.admission.judging import catalog_of, judge, listing_of
from tests.support.needs import EXAMPLES

SEEDS = [path.read_bytes() for path in [EXAMPLES / "manifest-response.json", *sorted(EXAMPLES.glob("valid/*.json"))]]
PUBLIC_TOOL = Shape(PublicTool, "public-tool")
KEYS = st.sampled_from(
    [
        *["$ref", "$id", "$schema", "$anchor", "$dynamicRef", "$dynamicAnchor", "$recursiveRef", "$defs", "type"],
        *["properties", "additionalProperties", "patternProperties", "unevaluatedProperties", "dependencies"],
        *["items", "allOf", "not", "pattern", "required", "x-mcp-header", "endpoint", "aliases", "name", "", "007"],
    ]
)
WORDS = st.sampled_from(["#", "#/", "#a", "#/properties", "#/$defs/Clause", "object", "(", "http://[", "..", "\x85"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
seeded = settings(max_examples=400, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def containers(value):
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from containers(member)
        yield value


@st.composite
def changed_values(draw):
    document = json.loads(draw(st.sampled_from(SEEDS)))
    for _ in range(draw(st.integers(1, 3))):
        places = list(containers(document))
        place = places[draw(st.integers(0, len(places) - 1))]
        if isinstance(place, list):
            place.append(draw(VALUES))
        else:
            place[draw(st.sampled_from([*place, "extra"]) | KEYS)] = draw(VALUES)
    return json.dumps(document).encode()


@st.composite
def changed_bytes(draw):
    text = draw(st.sampled_from(SEEDS))
    start = draw(st.integers(0, len(text)))
    return text[:start] + draw(st.binary(max_size=3)) + text[start + draw(st.integers(0, 3)) :]


def test_any_mutation_ends_in_findings_or_in_a_valid_list():
    outcomes = Counter()

    @seeded
    @given(st.one_of(changed_values(), changed_values(), changed_bytes()))
    def check(text):
        verdict = judge(text, id="insurance-processing", trustedOrigins=["https://documents.example.com"])
        if isinstance(verdict, Refusal):
            assert verdict.findings
            outcomes.update(finding.rule for finding in verdict.findings)
        else:
            assert all(map(PUBLIC_TOOL.accepts, json.loads(listing_of(catalog_of([verdict])))))
            outcomes["admitted"] += 1

    check()
    assert outcomes.keys() >= {"admitted", "invalid-json", "wrong-type", "invalid-schema"}
