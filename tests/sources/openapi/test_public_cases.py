"""Cases from the specification and from public reports on other gateways."""

from urllib.parse import parse_qsl

import pytest

from bundlegate.core import jsontext
from tests.sources.openapi.wire import Case, Wire, parts_of
from tests.support.needs import outside_data


def either(expected):
    return expected if isinstance(expected, list) else [expected]


def check(seen, expected):
    assert (seen.method, seen.path) in [(expected["method"], target) for target in either(expected["target"])]
    assert {name: seen.headers[name] for name in expected["headers"]} == expected["headers"]
    if "body_json" in expected:
        assert jsontext.decode(seen.body, 64) == expected["body_json"]
        assert seen.headers["Content-Type"].endswith("json")
    elif "body_form" in expected:
        assert list(map(list, parse_qsl(seen.body.decode()))) == expected["body_form"]
    elif "body_parts" in expected:
        for (name, file_name, _, content), part in zip(parts_of(seen), expected["body_parts"], strict=True):
            assert (name, bool(file_name)) == (part["name"], part.get("filename", False))
            assert content.decode() in either(part["text"])
    else:
        assert not seen.body


def test_every_public_case_reaches_the_service_as_expected(lab, subtests: pytest.Subtests):
    lines = outside_data("data/openapi/wire-cases.jsonl").read_bytes().splitlines()
    given = {each["id"]: each for each in (jsontext.decode(line, 64) for line in lines)}
    assert len(given) > 30
    wire = Wire(lab, {name: Case(each["document"], each["arguments"], None) for name, each in given.items()})
    for name, each in given.items():
        with subtests.test(name):
            seen = wire.run(name)
            if each["expect"] == "refused" or (each.get("or_refused") and isinstance(seen, str)):
                assert seen.startswith("Invalid arguments")
            else:
                check(seen, each["expect"])
