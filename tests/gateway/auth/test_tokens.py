import base64
import hmac
import json
import random
import time

import pytest

from tests.support.gateway import ERAS
from tests.support.issuer import PUBLIC_URL, Issuer, bearer, new_key
from tests.support.manifests import manifest, tool
from tests.support.sse import listening

ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "Ed25519", "EdDSA"]
STATIC = "a-static-token"
OPTIONAL = {"X-Name": "name", "X-Groups": "groups", "guid": "trace"}
IDENTITY = {"X-User": "sub"} | {header: {"claim": claim, "optional": True} for header, claim in OPTIONAL.items()}


@pytest.fixture(scope="module")
def issuer(module_lab):
    issuer = Issuer(module_lab.service())
    issuer.by_algorithm = {name: new_key(name) for name in ALGORITHMS if name.startswith("E")}
    issuer.keys += issuer.by_algorithm.values()
    return issuer


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.service(manifest(tool(), tool("guarded")))


@pytest.fixture(scope="module")
def gateway(module_lab, issuer, service):
    settings = issuer.settings(tokens=[{"subject": "batch job", "token": STATIC}])
    access = [{"tools": ["*"], "scopes": []}, {"tools": ["guarded"], "scopes": ["b"]}]
    return module_lab.gateway(service.bundle(identityHeaders=IDENTITY), access=access, **settings)


def segment(value):
    return (
        base64.urlsafe_b64encode(value if isinstance(value, bytes) else json.dumps(value).encode()).decode().strip("=")
    )


def refusal(gateway, token):
    reply = gateway.request("tools/list", headers=bearer(token))
    assert reply.status_code == 401, (token[:200], reply.text)
    assert 'error="invalid_token"' in reply.headers["www-authenticate"]
    return reply.json()["error"]["message"]


@pytest.mark.filterwarnings("ignore:EdDSA is deprecated")
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_asymmetric_algorithm_is_accepted(gateway, issuer, algorithm):
    token = issuer.token(key=issuer.by_algorithm.get(algorithm), algorithm=algorithm)
    assert gateway.names(headers=bearer(token)) == ["echo"]


@pytest.mark.parametrize(
    "variation",
    [
        {"header": {"kid": None}},
        {"header": {"typ": "at+jwt", "nonce": "n"}},
        {"header": {"x5c": ["A" * 1500, "B" * 1500]}},
        {"aud": ["account", PUBLIC_URL]},
        {"exp": 10**400},
    ],
    ids=["no-kid", "own-headers", "certificate-chain", "audiences", "far-expiry"],
)
def test_what_issuers_vary_is_accepted(gateway, issuer, variation):
    assert gateway.names(headers=bearer(issuer.token(**variation))) == ["echo"]


def test_issuer_clock_may_run_a_little_ahead(gateway, issuer):
    soon = int(time.time()) + 20
    assert gateway.names(headers=bearer(issuer.token(nbf=soon, iat=soon))) == ["echo"]


@pytest.mark.parametrize("claims", [{"scope": "a b"}, {"scope": ["a", "b", {}]}, {"scp": "b"}, {"scp": ["b"]}])
def test_scopes_are_read_in_each_usual_spelling(gateway, issuer, claims):
    assert gateway.names(headers=bearer(issuer.token(**claims))) == ["echo", "guarded"]


@pytest.mark.parametrize(
    ("claim", "value"),
    [
        *(("iss", value) for value in (None, "https://other.example", 1)),
        *(("aud", value) for value in (None, "other", PUBLIC_URL + "x", [], [[PUBLIC_URL]], {PUBLIC_URL: 1})),
        *(("exp", value) for value in (None, 1, "9999999999", True, float("nan"), float("inf"))),
        *(("nbf", value) for value in (9999999999, "now")),
        *(("sub", value) for value in (None, "", 7, ["user-1"])),
    ],
)
def test_bad_claim_is_refused_by_name(gateway, issuer, claim, value):
    assert f" {claim} " in refusal(gateway, issuer.token(**{claim: value}))


def test_token_that_the_issuer_did_not_sign_is_refused(gateway, issuer):
    key, stranger = issuer.keys[0], new_key()
    header, claims, signature = issuer.token().split(".")
    symmetric = f"{segment({'alg': 'HS256', 'kid': key.kid})}.{claims}"
    for token in (
        f"{segment({'alg': 'none'})}.{claims}.",
        f"{symmetric}.{segment(hmac.digest(key.as_pem(private=False), symmetric.encode(), 'sha256'))}",
        f"{header}.{claims}.",
        f"{header}.{issuer.token(sub='root').split('.')[1]}.{signature}",
        issuer.token(key=stranger, header={"kid": key.kid}),
        issuer.token(key=stranger, header={"kid": None, "jwk": stranger.as_dict(private=False)}),
        issuer.token(key=stranger, header={"jku": f"{issuer.url}/elsewhere"}),
    ):
        refusal(gateway, token)
    assert issuer.service.seen == issuer.fetches


def test_garbage_is_refused_and_is_never_an_internal_error(gateway, issuer):
    token = issuer.token()
    _, claims, signature = token.split(".")
    odd = [None, 1, True, False, "", "b64", [], ["b64"], [[]], {}, {"a": 1}]
    headers = [*odd, "alg", ["alg"], b"[" * 5000, b"\xff", {"alg": "RS256", "b64": False, "crit": ["b64"]}]
    headers += [{"alg": "RS256", name: value} for name in ("alg", "kid", "crit", "b64", "jwk") for value in odd]
    headers += [{"alg": name, "kid": key.kid} for name in ALGORITHMS for key in issuer.keys[:3]]
    tokens = [".", "..", "a.b.c", "a.b.c.d.e", "x" * 8000, *(f"{segment(h)}.{claims}.{signature}" for h in headers)]
    chance = random.Random(1)
    tokens += [token[:at] + chance.choice("!.%~") + token[at:] for at in chance.sample(range(len(token)), 30)]
    for garbage in tokens:
        refusal(gateway, garbage)
    assert gateway.request("ping", headers={"Authorization": b"Bearer \xff.\xfe.\xfd"}).status_code == 401
    assert gateway.events("request_failed") == []
    assert signature not in gateway.output


@pytest.mark.parametrize("version", ERAS)
def test_stream_ends_when_its_token_expires(gateway, issuer, version):
    expiry = time.time() + 3
    token = issuer.token(exp=expiry)
    with listening(gateway, version, headers=bearer(token)) as stream:
        assert all("result" in message for message in stream.messages())
    assert time.time() >= expiry
    assert "expired" in refusal(gateway, token)


def identity_seen(gateway, service, token):
    gateway.call("echo", headers={**dict.fromkeys(IDENTITY, "forged"), **bearer(token)})
    assert "Authorization" not in service.calls[-1].headers
    return {name: values for name in IDENTITY if (values := service.calls[-1].headers.get_all(name))}


def test_identity_headers_come_from_the_token_alone(gateway, service, issuer):
    assert identity_seen(gateway, service, issuer.token(sub="a@example.com")) == {"X-User": ["a@example.com"]}


def test_claims_reach_the_service_percent_encoded(gateway, service, issuer):
    token = issuer.token(name="김\r\nX: 1", groups=["a,b", "팀", 7])
    assert identity_seen(gateway, service, token) == {
        "X-User": ["user-1"],
        "X-Name": ["%EA%B9%80%0D%0AX:%201"],
        "X-Groups": ["a%2Cb,%ED%8C%80,7"],
    }


def test_static_token_works_beside_jwt_and_has_only_a_subject(gateway, service):
    assert identity_seen(gateway, service, STATIC) == {"X-User": ["batch%20job"]}
