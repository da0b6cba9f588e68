"""Seeded searches for a bearer token or a key set that ends in anything but a caller or a refusal."""

import asyncio
import collections
import json
import random

import pytest
from joserfc import jws

from bundlegate.config.loading import parse_config
from bundlegate.gateway.auth.access_tokens import AccessTokens
from bundlegate.gateway.auth.authenticator import Authenticator
from bundlegate.gateway.auth.keys import IssuerKeys, signing_keys
from bundlegate.gateway.auth.resources import resources_of
from bundlegate.net.egress import Egress
from bundlegate.protocol.errors import RpcError
from tests.support.issuer import PUBLIC_URL, new_key

ODD = [None, True, 0, -1, 1.5, 10**400, float("nan"), "", "AA", "AQAB", "A" * 342, "\ud800", "김", "access", "Bearer"]
ODD += [PUBLIC_URL, "P-256", "Ed448", "X25519", "RSA", "oct", [], [[]], [None], ["sign"], [PUBLIC_URL], {}, {"a:": {}}]
CLAIMS = "iss aud sub exp nbf iat jti typ token_use client_id events nonce azp scope scp realm_access".split()  # noqa: SIM905
KEY_MEMBERS = "kty kid use alg key_ops crv n e x y d p k x5c x5u oth".split()  # noqa: SIM905
GOOD = {"iss": "https://issuer.example", "aud": PUBLIC_URL, "sub": "user", "exp": 2**40}


@pytest.fixture(scope="module")
def key():
    return new_key("ES256")


def varied(chance, members, names):
    changed = members | {name: chance.choice(ODD) for name in chance.sample(names, chance.randint(0, 3))}
    return {name: value for name, value in changed.items() if chance.random() > 0.03}


def damaged(chance, text):
    at = chance.randrange(len(text))
    return text[:at] + chance.randbytes(chance.randint(0, 2)) + text[at + chance.randint(0, 2) :]


def signed(key, claims):
    return jws.serialize_compact({"alg": "ES256", "kid": key.kid}, json.dumps(claims), key).encode()


def outcomes(keys, authorizations):
    """For each header the caller's subject, or the status of the refusal."""
    url = "http://127.0.0.1:1/"
    jwt = {"issuer": GOOD["iss"], "audience": PUBLIC_URL, "jwksUrl": url, "scopeClaims": ["scp", "realm_access.roles"]}
    bundle = {"id": "a", "manifestUrl": url, "baseEndpoint": url}
    config = parse_config(json.dumps({"bundles": [bundle], "auth": {"jwt": jwt}, "publicUrl": PUBLIC_URL}).encode(), {})
    [resource] = resources_of(config)

    class FixedKeys(IssuerKeys):
        async def refresh_for_unknown_key(self):
            return False

    issuer_keys = FixedKeys(url, Egress())
    issuer_keys.keys = keys
    authenticator = Authenticator(config.auth, AccessTokens(GOOD["iss"], issuer_keys))

    async def outcome(authorization):
        try:
            return (await authenticator.caller({b"authorization": authorization}, resource)).subject
        except RpcError as refusal:
            return refusal.status

    async def each():
        return [await outcome(authorization) for authorization in authorizations]

    return asyncio.run(each())


def public(key):
    return signing_keys(json.dumps({"keys": [key.as_dict(private=False)]}).encode())


def test_signed_claims_of_any_shape_give_a_caller_or_a_401(key):
    chance = random.Random(1)
    payloads = [*ODD, *(varied(chance, GOOD, CLAIMS) for _ in range(2000))]
    results = outcomes(public(key), [b"Bearer " + signed(key, payload) for payload in payloads])
    for payload, result in zip(payloads, results, strict=True):
        assert result == 401 or (result == payload["sub"] and payload["iss"] == GOOD["iss"]), payload
    assert min(results.count(401), results.count("user")) > 300


def test_damaged_header_names_the_signed_caller_or_nobody(key):
    chance, header = random.Random(2), b"Bearer " + signed(key, GOOD)
    counts = collections.Counter(outcomes(public(key), [damaged(chance, header) for _ in range(3000)]))
    assert counts.keys() == {"user", 401}


def test_key_of_any_shape_is_used_or_skipped_and_spoils_no_other(key):
    chance, header = random.Random(3), b"Bearer " + signed(key, GOOD)
    others = [new_key(name).as_dict(private=False, kid=key.kid) for name in ("RS256", "ES256", "ES384", "Ed25519")]
    odd = [varied(chance, chance.choice(others), KEY_MEMBERS) for _ in range(1500)]
    keys = signing_keys(json.dumps({"keys": [*odd, *ODD, key.as_dict(private=False)]}).encode())
    assert 100 < len(keys) < 1400
    assert outcomes(keys, [header]) == ["user"]


def test_damaged_key_set_is_read_or_called_no_key_set(key):
    chance, text = random.Random(4), json.dumps({"keys": [key.as_dict(private=False)]}).encode()
    results = [signing_keys(damaged(chance, text)) for _ in range(2000)]
    assert {None if keys is None else len(keys) for keys in results} == {None, 0, 1}
