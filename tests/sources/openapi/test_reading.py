"""Documents as people save them, and texts that are none."""

import json
from decimal import Decimal

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from bundlegate.core import yamltext
from tests.sources.openapi.documents import STRING, document, judged, operation, parameter, public, rules, single

PLAIN = single(parameter("q", schema={**STRING, "enum": ["no", "서울"]}), summary="찾기")
BOMB = "openapi: 3.0.0\na0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(50))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (
            "[no, on, 2024-01-01, 12:30, 1_000, .inf, '1', !!str 2]",
            ["no", "on", "2024-01-01", "12:30", "1_000", ".inf", "1", "2"],
        ),
        ("[010, +1, 0x1F, 0o17, .5, 1., 1e3, ~, True]", [10, 1, 31, 15, Decimal("0.5"), 1, 1000, None, True]),
        ("0.12345678901234567891", Decimal("0.12345678901234567891")),
        ("{200: a, true: b, 1.10: c}", {"200": "a", "true": "b", "1.10": "c"}),
        ("- &a {x: 1, y: 1}\n- {y: 2, <<: *a}\n- {<<: [*a], y: 3}", [{"x": 1, "y": y} for y in (1, 2, 3)]),
        ('a: |\n  b\u2028c\x85\nd: "\x93"', {"a": "b\u2028c\x85\n", "d": "\x93"}),
        (r'["\uD83D\uDE00", "\\uD83D"]', ["😀", r"\uD83D"]),
        ("---\n---\na: 1\n---\n", {"a": 1}),
    ],
)
def test_yaml_is_version_1_2(text, value):
    assert yamltext.decode(text.encode(), 8) == value


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from([*"[]{}:,-\n '\"?|#", "&a ", "*a ", "<<: ", "1", "e", ".", "- ", ": ", "!x ", "---\n"]))
)
def test_any_yaml_gives_a_value_or_a_cause(pieces):
    try:
        value = yamltext.decode("".join(pieces).encode(), 8)
    except yamltext.YamlError as error:
        value = str(error)
    assert json.dumps(value, default=float)


@pytest.mark.parametrize(
    "write", [lambda value: json.dumps(value, indent=2), lambda value: yaml.safe_dump(value, sort_keys=False)]
)
def test_bom_crlf_nulls_and_extra_fields_change_nothing(write):
    untidy = json.loads(json.dumps(PLAIN)) | {"servers": None, "x-team": 1}
    untidy["paths"]["/x"] |= {"post": None, "parameters": None}
    untidy["paths"]["/x"]["get"] |= {"requestBody": None, "tags": None, "description": None, "own": True}
    untidy["paths"]["/x"]["get"]["parameters"][0]["schema"] |= {"format": None, "items": None, "default": None}
    assert public("\ufeff" + write(untidy).replace("\n", "\r\n")) == public(PLAIN)


@pytest.mark.parametrize(
    ("text", "rule", "words"),
    [
        ("\n<!DOCTYPE html><title>Sign in</title>", "not-openapi", "login page"),
        ("", "not-openapi", "empty"),
        ("Unauthorized", "not-openapi", "neither"),
        ('{"bundleId": "a", "tools": []}', "not-openapi", "manifestUrl"),
        ('{"openapi": "4.0.0", "paths": {}}', "not-openapi", "4.0.0"),
        ("openapi: 3.0.0\ninfo: {}", "not-openapi", "paths"),
        ('{"openapi": "3.0.0", ', "invalid-json", "truncated"),
        ("openapi: 3.0.0\n\tpaths: 1", "invalid-yaml", "line 2"),
        ("openapi: 3.0.0\npaths:\n\t/a: {}", "invalid-yaml", "Line 3 is indented with a tab"),
        ("\ufeff```yaml\nopenapi: 3.0.0\n```", "invalid-yaml", "Line 1 is a Markdown fence"),
        ("openapi: 3.0.0\npaths: {}\n```\n", "invalid-yaml", "Line 3 is a Markdown fence"),
        ("openapi:\xa03.0.0\npaths: {}", "invalid-yaml", "Line 1 has a no-break space"),
        ("openapi: 3.0.0\npaths:\n\xa0\xa0/a:\n\xa0\xa0\xa0\xa0get: {}", "invalid-yaml", "no-break space"),
        ("openapi: 3.0.0\npaths:\n  /a:\n  \u3000get: {}", "invalid-yaml", "full-width space"),
        (BOMB, "invalid-yaml", "alias bomb"),
        ("a: &a [*a]", "invalid-yaml", "alias"),
        ("a: " + "[" * 100_000, "invalid-yaml", "depth"),
        ("- " * 100_000, "invalid-yaml", "maxJsonDepth"),
        ('{"a":' * 200 + "1" + "}" * 200, "too-deep", "maxJsonDepth"),
        (json.dumps(PLAIN).encode("utf-16"), "not-openapi", "UTF-16"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_text_that_is_no_document_is_refused_with_its_cause(text, rule, words):
    (found,) = judged(text).findings
    assert (found.rule, found.severity) == (rule, "error")
    assert words in found.message


def test_limits_count_the_document_and_what_it_becomes():
    shared = {"$ref": "#/components/schemas/Long"}
    paths = {f"/{n}": {"get": operation(parameter("q", schema=shared), name=f"n{n}")} for n in range(20)}
    many = document(paths, {"Long": {"description": "x" * 5000}})
    for limits, rule in [
        ({"maxManifestBytes": 100}, "manifest-too-large"),
        ({"maxManifestBytes": 50_000}, "manifest-too-large"),
        ({"maxTools": 19}, "too-many-tools"),
    ]:
        assert rules(judged(many, limits)) == [rule]
