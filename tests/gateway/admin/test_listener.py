import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from schemathesis.specs.openapi.definitions import OPENAPI_31_VALIDATOR

from tests.fuzz.openapi import document, standalone
from tests.gateway.admin.operating import Operator
from tests.support.gateway import GatewayProcess
from tests.support.manifests import manifest, tool
from tests.support.waiting import accepts_connections, eventually

TOKEN = "the:operator's-token-0123456789"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
OPERATIONS = [(path, method.upper()) for path, item in document("admin")["paths"].items() for method in item]


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.service(manifest(tool()))


@pytest.fixture(scope="module")
def operator(module_lab, service):
    return Operator(module_lab, service.bundle(), admin={"token": TOKEN, "allowedHosts": ["admin.example.com"]})


def test_document_is_valid_openapi_31():
    OPENAPI_31_VALIDATOR.validate(document("admin"))


@pytest.mark.parametrize(("path", "method"), OPERATIONS)
def test_operation_answers_as_documented_and_not_on_the_public_port(operator, path, method):
    documented = standalone("admin")["paths"][path][method.lower()]["responses"]
    served = (404, {**BEARER, "Origin": operator.url}) if path == "/try" else (200, BEARER)
    for status, headers in [served, (401, {}), (403, {**BEARER, "Origin": "null"})]:
        reply = operator.request(path, method, headers=headers)
        assert reply.status_code == status
        assert reply.headers["content-type"].partition(";")[0] in documented[str(status)]["content"]
        assert reply.headers["content-security-policy"].startswith("default-src 'none';")
    assert operator.gateway.http.request(method, operator.gateway.origin + path, headers=BEARER).status_code == 404


def test_token_is_also_the_password_that_a_browser_asks_for(operator):
    assert operator.request("/").headers["www-authenticate"].startswith("Basic ")
    assert operator.request("/", auth=("anyone", TOKEN)).status_code == 200
    assert operator.request("/", auth=(TOKEN, "")).status_code == 401


@pytest.mark.parametrize("sent", [f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", TOKEN, "Basic", "Basic !", b"Basic \xff"])
def test_wrong_token_is_refused(operator, sent):
    assert operator.request("/status", headers={"Authorization": sent}).status_code == 401


def test_host_must_be_known(operator):
    assert operator.request("/status", headers={**BEARER, "Host": "admin.example.com"}).status_code == 200
    refused = operator.request("/status", headers={**BEARER, "Host": "other.example.com"})
    assert refused.status_code == 403
    assert "admin.allowedHosts" in refused.text


def test_only_its_own_origin_can_refresh(operator, service):
    def refresh(**headers):
        return operator.request("/refresh", "POST", headers=BEARER | headers).status_code

    before = len(service.fetches)
    assert [refresh(Origin=origin) for origin in (service.url, "http://localhost", "https://example.com")] == [403] * 3
    assert operator.request("/refresh", headers=BEARER).status_code == 405
    assert len(service.fetches) == before
    assert refresh(Origin=operator.url) == refresh(Origin="https://admin.example.com", Host="admin.example.com") == 200


@pytest.mark.parametrize(
    ("method", "path", "status", "named"),
    [
        ("POST", "/refresh?bundle=nope", 404, "nope"),
        ("GET", "/bundles?id=nope", 404, "nope"),
        ("POST", "/mcp", 404, "Not Found"),
    ],
)
def test_bad_request_is_told_its_fault(operator, method, path, status, named):
    reply = operator.request(path, method, headers=BEARER)
    assert reply.status_code == status
    assert named in reply.text


def test_port_in_use_stops_the_start_and_is_named(service):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        gateway = GatewayProcess({"bundles": [service.bundle()], "admin": {"port": taken.getsockname()[1]}})
        try:
            assert gateway.process.wait(timeout=60) == 2
            [message] = gateway.output.splitlines()
        finally:
            gateway.close()
    assert "admin.port" in message
    assert "Address already in use" in message


def test_it_answers_while_the_gateway_drains(lab):
    service, finish = lab.service(manifest(tool())), threading.Event()
    service.routes["/tools/echo"] = lambda _: {"finished": finish.wait(60)}
    operator = Operator(lab, service.bundle(), shutdownDelayMillis=0, defaultTimeoutMillis=30_000)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(operator.gateway.call, "echo")
        eventually(lambda: service.calls)
        operator.gateway.process.send_signal(signal.SIGTERM)
        eventually(lambda: not accepts_connections(operator.gateway.port))
        metrics = operator.metrics()
        finish.set()
        assert not call.result().get("isError")
    assert (metrics["ready",], metrics["draining",], metrics["calls_in_flight", "test"]) == (0, 1, 1)
    assert operator.gateway.process.wait(timeout=60) == 0


def test_server_alone_imports_nothing_of_it():
    script = "import sys, bundlegate.gateway.process;"
    script += "print({'bundlegate.gateway.admin', 'prometheus_client'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
