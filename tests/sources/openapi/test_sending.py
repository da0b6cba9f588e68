"""How often a request is sent, and what its reply may not give away."""

import pytest

from tests.sources.openapi.documents import document, operation, parameter
from tests.support.gateway import text_of
from tests.support.service import Answer

METHODS = {"get": 2, "head": 2, "put": 1, "delete": 1, "post": 1, "patch": 1, "options": 1}
SECRETS = {"token": "tok/en+0123456789", "appid": "0123456789abcdef0123"}


@pytest.fixture(scope="module")
def service(module_lab):
    paths = {"/drop": {method: operation(name=method) for method in METHODS}}
    paths["/quote"] = {"get": operation(parameter("token"), parameter("city"), name="quote")}
    schemes = {"securitySchemes": {"key": {"type": "apiKey", "in": "query", "name": "appid"}}}
    service = module_lab.service()
    service.routes = {"/doc": document(paths, components=schemes), "/drop": lambda _: None}
    return service


@pytest.fixture(scope="module")
def rest(module_lab, service):
    overrides = {"quote": {"fixedArguments": SECRETS | {"city": "Seoul-Gangnam-gu"}}}
    return module_lab.gateway({"id": "r", "openapiUrl": f"{service.url}/doc", "include": ["*"], "overrides": overrides})


@pytest.mark.parametrize(("method", "times"), METHODS.items())
def test_only_a_read_is_sent_again_after_a_dropped_connection(rest, service, method, times):
    result = rest.call(method)
    assert [seen.path for seen in service.seen if seen.method == method.upper()].count("/drop") == times
    assert result["isError"]
    assert ("The outcome is unknown" in text_of(result)) == (times == 1)


@pytest.mark.parametrize(("status", "in_location"), [(200, False), (400, False), (202, True)])
def test_a_fixed_secret_is_hidden_where_the_service_quotes_it(rest, service, status, in_location):
    target = "/quote?token=tok%2Fen%2B0123456789&city=Seoul-Gangnam-gu&appid=0123456789abcdef0123"
    service.routes[target] = Answer(b"" if in_location else {"self": target}, status, headers={"Location": target})
    assert "/quote?token=[secret]&city=Seoul-Gangnam-gu&appid=[secret]" in text_of(rest.call("quote"))
