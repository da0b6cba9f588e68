import json
import ssl

import pytest

from tests.cli.check.running import check, clean
from tests.net.test_tls import CA, TlsService, config_file, files_in
from tests.support.gateway import text_of
from tests.support.issuer import Issuer, bearer
from tests.support.manifests import manifest
from tests.support.proxy import HIDDEN_HOST, Proxy
from tests.support.waiting import eventually, free_port

CREDENTIALS, ENCODED = "gateway:p@ss word", "gateway:p%40ss%20word"


def hidden(service):
    service.url = service.url.replace("127.0.0.1", HIDDEN_HOST)
    return service


def hidden_service(lab, scheme):
    if scheme == "http":
        return hidden(lab.service(manifest(clean())))
    service = TlsService(lab)
    service.present(CA.issue_cert(HIDDEN_HOST))
    return hidden(service)


@pytest.mark.parametrize("to_service", ["http", "https"])
@pytest.mark.parametrize("to_proxy", ["http", "https"])
def test_manifest_calls_and_keys_go_through_the_proxy(lab, tmp_path, to_proxy, to_service):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    CA.issue_cert("127.0.0.1").configure_cert(context)
    proxy = Proxy(lab, CREDENTIALS, context if to_proxy == "https" else None)
    egress = {"proxy": f"{to_proxy}://{ENCODED}@{proxy.address}"}
    if "https" in (to_proxy, to_service):
        egress["tls"] = {"caFile": files_in(tmp_path)["caFile"]}
    service, issuer = hidden_service(lab, to_service), Issuer(hidden_service(lab, to_service))
    settings = issuer.settings()
    settings["auth"]["jwt"] |= egress
    gateway = lab.gateway(service.bundle(headers={"X-Api-Key": "for-the-service"}, **egress), **settings)
    assert json.loads(text_of(gateway.call("echo", {"n": 1}, headers=bearer(issuer.token())))) == {"n": 1}
    assert check("--config", config_file(tmp_path, service, **egress)).exit_code == 0
    assert not [seen for seen in service.seen if "Proxy-Authorization" in seen.headers]
    assert any(b"for-the-service" in head for head in proxy.heads) == (to_service == "http")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_refusal_by_the_proxy_is_named_without_its_password(lab, tmp_path, scheme):
    proxy, service = Proxy(lab, CREDENTIALS), hidden_service(lab, scheme)
    tls = {"tls": {"caFile": files_in(tmp_path)["caFile"]}} if scheme == "https" else {}
    gateway = lab.gateway(service.bundle(proxy=f"http://{ENCODED}@{proxy.address}", **tls), refreshIntervalMillis=100)
    proxy.credentials = "other:other"
    text = text_of(gateway.call("echo"))
    assert "the proxy refused the connection (HTTP 407)" in text
    assert "(HTTP 407)" in eventually(lambda: gateway.events("manifest_fetch_failed"))[0]["error"]
    assert "The call was not sent." in text
    assert "word" not in text + gateway.output
    assert not service.calls


def test_proxy_that_is_down_is_named(lab, tmp_path):
    path = config_file(tmp_path, lab.service(manifest()), proxy=f"http://127.0.0.1:{free_port()}")
    assert "no connection could be made to the proxy" in " ".join(check("--config", path).output.split())


def test_proxy_variables_are_not_read(lab):
    proxy = Proxy(lab)
    variables = dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY"], f"http://{proxy.address}")
    gateway = lab.gateway(lab.service(manifest(clean())).bundle(), env={**variables, "no_proxy": "", "NO_PROXY": ""})
    assert not gateway.call("echo")["isError"]
    assert not proxy.heads
