"""An operation whose own server is on another host is sent only where the configuration says."""

import pytest

from tests.sources.openapi.documents import ORIGIN, document, judged, operation, sent

MAIN = [{"url": "https://api.example.com/v1"}, {"url": "https://test.example.com/v1"}]
UPLOADS = [{"url": "https://uploads.example.com/files"}]


def with_servers(own, main=MAIN, *, on_path=False):
    item = {"post": operation(), "servers": own} if on_path else {"post": operation(servers=own)}
    return document({"/x": item, "/y": {"get": operation(name="other")}}, servers=main)


@pytest.mark.parametrize(
    "given",
    [
        with_servers(UPLOADS),
        with_servers(UPLOADS, on_path=True),
        with_servers(UPLOADS, main=[]),
        with_servers(UPLOADS, main=MAIN + UPLOADS),
        with_servers([{"url": "https://api.example.com:8443/v1"}]),
        with_servers([{"url": "https://{part}.example.com", "variables": {"part": {"default": "uploads"}}}]),
    ],
)
def test_operation_on_another_host_is_left_out_with_the_remedy(given):
    bundle = judged(given)
    assert [tool.name for tool in bundle.tools] == ["other"]
    [found] = bundle.findings
    assert (found.rule, found.tool, "serverEndpoints" in found.message) == ("left-out", "op", True)


@pytest.mark.parametrize(
    "own",
    [
        [{"url": "http://API.example.com:443/v2"}],
        [{"url": "/v2"}],
        [{"url": f"{ORIGIN}/v2"}],
        [*UPLOADS, {"url": "https://api.example.com/v2"}],
    ],
)
def test_operation_on_the_documents_own_host_goes_to_the_service(own):
    assert sent(with_servers(own), {}, "op").url == "/v2/x"


def test_one_host_that_only_the_operations_name_is_the_service():
    assert sent(document({"/x": {"post": operation(servers=UPLOADS)}}), {}).url == "/files/x"


@pytest.mark.parametrize(("path", "target"), [("", "/files/x"), ("/own", "/own/x"), ("/.", "/x")])
def test_configuration_says_where_another_host_is_reached(lab, path, target):
    main, uploads = lab.service(), lab.service()
    main.routes["/doc"] = with_servers(UPLOADS)
    endpoints = {"uploads.example.com": uploads.url + path}
    gateway = lab.gateway({"id": "a", "openapiUrl": f"{main.url}/doc", "include": ["*"], "serverEndpoints": endpoints})
    gateway.call("op")
    gateway.call("other")
    assert [seen.path for seen in uploads.seen] == [target]
    assert {seen.path for seen in main.seen} == {"/doc", "/v1/y"}
