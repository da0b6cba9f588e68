"""Seeded searches for a file that ends in anything but a configuration or a message."""

import copy
import json
import random

import pytest

from bundlegate.config.loading import parse_config
from bundlegate.core.errors import ConfigError
from bundlegate.gateway.auth.resources import resources_of

COUNT = 400
SECRET = "hush0123"
TEXT = """\
port: ${PORT}
publicUrl: https://mcp.example.com/mcp
redisUrl: redis://127.0.0.1:1/0
allowedOrigins: [https://app.example.com]
auth:
  jwt: {issuer: i, audience: a, jwksUrl: "http://127.0.0.1:1/k", scopeClaims: [scp]}
  tokens:
    - {subject: job, token: "${SECRET}", scopes: &scopes [a]}
  impliedScopes: {a: [b]}
access: [{tools: ["*"], writes: true, scopes: *scopes}]
views: [{path: /view}]
rateLimits: [{tools: [a], calls: 1, perSeconds: 1}]
limits: {maxTools: 5}
bundles:
  - id: a
    manifestUrl: http://127.0.0.1:1/m
    baseEndpoint: http://127.0.0.1:1/t
    headers: {X-Key: "Key ${SECRET}"}
"""
PIECES = [*"*&!|>%@`'\"#,:-?[]{}$\t\n\\\x00\x85\ufeff", "${", "$$", "\n---\n", "<<: ", "? ", "\\ud800", "\\U99999999"]
PIECES += ["!!int ", "!!set ", "!!omap ", "!!binary ", "!!timestamp ", "!!float ", "0x", "&scopes ", "%YAML 1.3\n---\n"]
VALUES = [None, True, -1, 0, 1.0, 1.5, 1e18, 1e30, 10**30, "", "none", "\ud800", "${SECRET}", "${PORT}", "$KEY", "/"]
VALUES += [[], [None], [[]], ["a", "a"], {}, {"": None}, {"007": 1}, {"\ud800": 1}, "HTTP://[", "http://[1]", "unix://"]
VALUES += ["https://[::1]:99999", "redis://[", "redis://a,b", "REDIS+sentinel://a,[::1]/m", "redis+cluster://,/1"]


def accepted(text):
    try:
        resources_of(parse_config(text, {"SECRET": SECRET, "PORT": "1"}))
    except ConfigError as error:
        assert SECRET.encode() not in str(error).encode(), text  # noqa: PT017
        return False
    return True


def places(value):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, member in members:
        yield value, key
        yield from places(member)


@pytest.mark.filterwarnings("error")  # the library's warnings quote the text
def test_damaged_text_is_read_or_refused():
    chance, results = random.Random(1), []
    for _ in range(COUNT):
        text = TEXT
        for _ in range(chance.randint(1, 2)):
            at = chance.choice([chance.randrange(len(text)), text.find(" ", chance.randrange(len(text))) + 1])
            text = text[:at] + chance.choice(PIECES) + text[at + chance.randint(0, 2) :]
        results.append(accepted(text.encode()))
    assert 0.02 < sum(results) / COUNT < 0.9


def test_any_value_in_any_place_is_read_or_refused():
    chance, results = random.Random(2), []
    whole = parse_config(TEXT.encode(), {"SECRET": "s", "PORT": "1"}).model_dump(by_alias=True, exclude_none=True)
    for _ in range(COUNT):
        document = copy.deepcopy(whole)
        parent, key = chance.choice(list(places(document)))
        parent[key] = chance.choice(VALUES)
        results.append(accepted(json.dumps(document).encode()))
    assert 0.02 < sum(results) / COUNT < 0.9
