import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from joserfc.jwk import OctKey, RSAKey

from tests.support.gateway import GatewayProcess
from tests.support.issuer import JWKS_PATH, Issuer, bearer, new_key
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.waiting import eventually

PATIENT = "keys._TIMEOUT_SECONDS = 60"
HURRIED = "keys.REFRESH_SECONDS = keys._RETRY_SECONDS = 0.05"


@pytest.fixture
def issuer(lab):
    return Issuer(lab.service(manifest(tool())))


def start(lab, issuer, timing=PATIENT):
    """A real gateway, but for the times that no setting changes."""
    config = {"bundles": [issuer.service.bundle()], **issuer.settings(tokens=[{"subject": "s", "token": "static"}])}
    program = f"from bundlegate.gateway.auth import keys; {timing}; import bundlegate.__main__"
    gateway = GatewayProcess(config, command=(sys.executable, "-c", program))
    lab.callback(gateway.close)
    gateway.wait_listening()
    return gateway


def status(gateway, token):
    return gateway.request("ping", headers=bearer(token)).status_code


def hold_fetches(lab, issuer):
    release = threading.Event()
    lab.callback(release.set)
    issuer.service.routes[JWKS_PATH] = lambda _: release.wait(60) and issuer.key_set()
    return release


def test_requests_wait_for_the_first_keys(lab, issuer):
    release = hold_fetches(lab, issuer)
    gateway = start(lab, issuer)
    with ThreadPoolExecutor(4) as pool:
        waiting = [pool.submit(status, gateway, issuer.token()) for _ in range(4)]
        assert [status(gateway, "static") for _ in range(20)] == [200] * 20
        assert not any(request.done() for request in waiting)
        release.set()
        assert [request.result() for request in waiting] == [200] * 4


def test_without_keys_a_token_gets_503_until_the_issuer_is_back(lab, issuer):
    issuer.service.routes[JWKS_PATH] = Answer(status=500)
    gateway = start(lab, issuer)
    reply = gateway.request("ping", headers=bearer(issuer.token()))
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "2")
    assert [line["error"] for line in gateway.events("jwks_fetch_failed")] == ["it answered HTTP 500"]
    issuer.service.routes[JWKS_PATH] = issuer.key_set
    eventually(lambda: status(gateway, issuer.token()) == 200)


def test_gateway_is_ready_only_with_keys_and_stays_so_when_the_issuer_fails(lab, issuer):
    issuer.service.routes[JWKS_PATH] = Answer(status=500)
    gateway = start(lab, issuer, HURRIED)
    assert gateway.names(headers=bearer("static")) == ["echo"]
    assert not gateway.ready()
    publish(issuer, issuer.key_set)
    assert gateway.ready()
    publish(issuer, Answer(status=500))
    assert gateway.ready()
    publish(issuer, {"keys": []})
    assert not gateway.ready()


def test_hung_issuer_holds_up_nobody_with_a_known_key(lab, issuer):
    gateway = start(lab, issuer)
    assert status(gateway, issuer.token()) == 200
    hold_fetches(lab, issuer)
    stranger = issuer.token(header={"kid": "unknown"})
    eventually(lambda: status(gateway, stranger) == 401 and len(issuer.fetches) == 2)
    assert status(gateway, issuer.token(sub="new")) == 200
    assert gateway.events("jwks_fetch_failed") == [], "the fetch should still be hanging"


@pytest.mark.parametrize("header", [{}, {"kid": None}], ids=["with-kid", "without-kid"])
def test_token_of_a_new_key_brings_the_new_set(lab, issuer, header):
    gateway = start(lab, issuer)
    old = issuer.token(header=header)
    assert status(gateway, old) == 200
    issuer.keys = [new_key()]
    eventually(lambda: status(gateway, issuer.token(header=header)) == 200)
    assert status(gateway, old) == 401


def test_unknown_keys_cause_one_fetch_in_two_seconds(lab, issuer):
    gateway = start(lab, issuer)
    started = time.monotonic()
    assert {status(gateway, issuer.token(header={"kid": f"unknown-{n}"})) for n in range(50)} == {401}
    assert len(issuer.fetches) <= 2 + (time.monotonic() - started) / 2


@pytest.fixture
def hurried(lab, issuer):
    return start(lab, issuer, HURRIED)


def publish(issuer, answer):
    issuer.service.routes[JWKS_PATH] = answer
    count = len(issuer.fetches)
    eventually(lambda: len(issuer.fetches) >= count + 2)


def test_bad_reply_keeps_the_keys_and_a_withdrawal_does_not(issuer, hurried):
    token = issuer.token()
    assert status(hurried, token) == 200
    for bad in (Answer("<html>"), Answer(b""), Answer(status=404), [], {}, {"keys": "none"}, {"keys": {}}, None):
        publish(issuer, bad)
        assert status(hurried, token) == 200, bad
    issuer.keys = [new_key("ES256")]
    publish(issuer, issuer.key_set)
    assert status(hurried, token) == 401


@pytest.mark.filterwarnings("ignore:Key size should be")
def test_keys_that_must_not_sign_are_skipped(issuer, hurried):
    weak, encrypting = RSAKey.generate_key(1024, {"kid": "weak"}), new_key()
    broken = [None, 1, [], {}, {"kty": "RSA"}, {"kty": "RSA", "n": "", "e": ""}, {"kty": "AKP"}, {"kty": []}]
    broken += [{"kty": kind, "crv": crv, "x": "AA", "y": "AA"} for kind in ("EC", "OKP") for crv in ("P-256", "X")]
    unfit = [weak.as_dict(private=False), encrypting.as_dict(private=False, use="enc"), OctKey.generate_key().as_dict()]
    publish(issuer, {"keys": [*broken, *unfit, *issuer.key_set()["keys"]]})
    assert hurried.events("jwks_adopted")[-1]["keys"] == 1
    assert [status(hurried, issuer.token(key=key)) for key in (weak, encrypting, None)] == [401, 401, 200]
