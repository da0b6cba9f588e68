"""What the console shows of bundles whose calls run as their users, and of the store that holds the accounts."""

import signal

import pytest

from tests.gateway.admin.operating import Operator
from tests.gateway.user_auth.company import Company, Provider
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.waiting import eventually


@pytest.fixture
def provider(lab):
    return Provider(lab)


def test_one_users_refused_token_is_no_error_of_the_bundle_but_several_need_attention(lab, provider):
    company = Company(lab, provider.bundle(provider.exchange()))
    operator = company.operator
    assert "(userAuth.exchange)" in operator.page("/bundles", id="test")
    provider.service.routes["/tools/read"] = Answer(status=401)
    for _ in range(4):
        company.call("read")
    status = operator.status()
    assert (status["attention"], status["bundles"][0]["lastHour"]["errors"]) == ([], 0)
    assert [each["aboutUserToken"] for each in status["recentFailures"]] == [True] * 4
    assert "Failing since" not in operator.page("/tools", name="read")
    company.call("read", sub="bob")
    assert list(operator.attention()) == [("test", "user-tokens-refused")]
    provider.service.routes["/tools/read"] = Answer(status=500)
    company.call("read")
    assert operator.status()["bundles"][0]["lastHour"]["errors"] == 1


@pytest.mark.parametrize(("settings", "errors"), [({"forwardHeaders": ["Authorization"]}, 0), ({}, 1)])
def test_401_is_the_bundles_error_unless_the_token_was_the_callers(lab, settings, errors):
    service = lab.service(manifest(tool()))
    service.routes["/tools/echo"] = Answer(status=401)
    operator = Operator(lab, service.bundle(**settings))
    operator.gateway.call("echo", headers={"Authorization": "Bearer expired"})
    assert operator.status()["bundles"][0]["lastHour"]["errors"] == errors
    assert "userAuth" not in operator.page("/bundles", id="test")


def test_store_that_is_down_needs_attention_without_any_call(lab, provider):
    redis = lab.redis()
    operator = Company(lab, provider.bundle(provider.connect()), redisUrl=redis.url).operator
    assert "Each user connects their own account" in operator.page("/bundles", id="test")
    assert operator.attention() == {}
    redis.process.send_signal(signal.SIGSTOP)
    try:
        assert eventually(operator.attention)[None, "store-down"]["severity"] == "critical"
    finally:
        redis.process.send_signal(signal.SIGCONT)
    eventually(lambda: not operator.attention())
