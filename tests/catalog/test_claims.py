from itertools import product

from bundlegate.catalog.claims import settle
from tests.catalog.admission.judging import admitted
from tests.support.manifests import manifest, tool


def bundle(bundle_id, *tools):
    return admitted(manifest(*tools, bundle_id=bundle_id), id=bundle_id)


def bundles(**names):
    """Each letter of a value is a tool's name."""
    return {bundle_id: bundle(bundle_id, *map(tool, letters)) for bundle_id, letters in names.items()}


def test_earlier_bundle_gets_a_name_that_nobody_serves():
    assert settle({}, bundles(one="a", two="ab")).keys() == {"two"}


def test_serving_bundle_keeps_its_name_against_an_earlier_one():
    assert settle(bundles(one="x", two="a"), bundles(one="a", two="ab")).keys() == {"one"}


def test_finding_names_the_alias_its_tool_and_the_owner():
    latest = {**bundles(one="a"), "two": bundle("two", tool("b", meta={"aliases": ["a"], "enabled": False}))}
    (finding,) = settle({}, latest)["two"]
    assert (finding.rule, finding.pointer, finding.tool) == ("name-taken", "/tools/0/_meta/aliases/0", "b")
    assert '"one"' in finding.message


def test_bundles_can_trade_names():
    assert settle(bundles(one="a", two="b"), bundles(one="b", two="a")) == {}


def test_refused_bundle_keeps_the_names_of_its_last_good_copy():
    serving = bundles(one="x", two="a", three="b")
    assert settle(serving, bundles(one="a", two="b", three="b")).keys() == {"one", "two"}


def test_refused_bundle_takes_no_name_from_a_later_one():
    assert settle({}, bundles(one="a", two="ab", three="b")).keys() == {"two"}


def test_no_name_is_ever_served_twice_and_every_refusal_has_a_reason():
    choices = [bundles(one=names, two=names, three=names) for names in ["", "a", "b", "c", "ab", "bc", "ac", "abc"]]
    for serving in ({}, bundles(one="a", two="b", three="c"), bundles(one="", two="", three="ab")):
        for first, second, third in product(choices, repeat=3):
            latest = {"one": first["one"], "two": second["two"], "three": third["three"]}
            refused = settle(serving, latest)
            served = {**serving, **{key: value for key, value in latest.items() if key not in refused}}
            names = [name for value in served.values() for name in value.claims]
            assert len(names) == len(set(names))
            assert all(refused.values())
