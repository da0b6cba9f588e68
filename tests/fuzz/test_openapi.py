import pytest
from jsonschema import Draft202012Validator
from referencing.exceptions import Unresolvable
from schemathesis.specs.openapi.definitions import OPENAPI_31_VALIDATOR

from bundlegate.protocol import versions
from tests.fuzz.openapi import document, documented_message, inlined, standalone
from tests.support.gateway import STATELESS, rpc
from tests.support.manifests import manifest, tool
from tests.support.service import Answer

DOCUMENTS = ["mcp-endpoint", "tool-service"]
TOKEN = "a-token-that-is-long-enough-0123456789"
PING = rpc("ping")[0]
UNKNOWN_METHOD, ITS_HEADERS = rpc("ping", version=STATELESS)


def values_of(node, key):
    if isinstance(node, dict):
        yield from [node[key]] if key in node else []
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from values_of(child, key)


@pytest.mark.parametrize("name", DOCUMENTS)
def test_document_is_valid_openapi_31(name):
    OPENAPI_31_VALIDATOR.validate(document(name))


@pytest.mark.parametrize("name", DOCUMENTS)
def test_every_reference_resolves_offline_to_a_valid_schema(name):
    resolved = standalone(name)

    assert not list(values_of(resolved, "$ref"))
    for schema in values_of(resolved, "schema"):
        Draft202012Validator.check_schema(schema)


@pytest.mark.parametrize("reference", ["#/nowhere", "missing.schema.json"])
def test_a_dangling_reference_is_noticed(reference):
    with pytest.raises(Unresolvable):
        inlined({"schema": {"$ref": reference}})


def test_the_documented_versions_are_the_supported_ones():
    schema = document("mcp-endpoint")["components"]["parameters"]["ProtocolVersion"]["schema"]

    assert (schema["enum"], schema["default"]) == (list(versions.SUPPORTED), versions.ASSUMED)


@pytest.fixture(scope="module")
def gateway(module_lab):
    """Its bundle never has a manifest, which only the 503s depend on."""
    service = module_lab.service(Answer(status=500))
    auth = {"tokens": [{"subject": "test", "token": TOKEN}]}
    return module_lab.gateway(service.bundle(), ready=False, auth=auth, limits={"maxRequestBytes": 4096})


@pytest.mark.parametrize(
    ("status", "request_line", "headers", "body"),
    [
        (200, "POST /mcp", {}, PING),
        (200, "POST /mcp", {}, [PING, {}]),
        (200, "POST /mcp", {"Accept": "text/event-stream"}, PING),
        (202, "POST /mcp", {}, {"jsonrpc": "2.0", "method": "notifications/initialized"}),
        (400, "POST /mcp", {}, {}),
        (401, "POST /mcp", {"Authorization": "Bearer wrong"}, PING),
        (403, "POST /mcp", {"Origin": "https://elsewhere.example"}, PING),
        (404, "POST /mcp", ITS_HEADERS, UNKNOWN_METHOD),
        (406, "POST /mcp", {"Accept": "text/html"}, PING),
        (413, "POST /mcp", {}, "x" * 4096),
        (415, "POST /mcp", {"Content-Type": "text/plain"}, PING),
        (503, "POST /mcp", {}, rpc("tools/list")[0]),
        (503, "POST /mcp", {}, [rpc("tools/list")[0]]),
        (200, "GET /mcp", {}, None),
        (400, "GET /mcp", {"MCP-Protocol-Version": "1999-01-01"}, None),
        (405, "GET /mcp", {"MCP-Protocol-Version": STATELESS}, None),
        (406, "GET /mcp", {"Accept": "application/json"}, None),
        (405, "DELETE /mcp", {}, None),
        (204, "OPTIONS /mcp", {}, None),
        (200, "GET /healthz", {}, None),
        (503, "GET /readyz", {}, None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_response_is_as_documented(gateway, status, request_line, headers, body):
    method, path = request_line.split()
    headers = {"Authorization": f"Bearer {TOKEN}", **headers}

    with gateway.http.stream(method, gateway.origin + path, headers=headers, json=body) as response:
        assert response.status_code == status
        documented_message(response, path)


def test_a_tool_service_gets_the_documented_call(lab):
    parameters = document("tool-service")["paths"]["/tools/{name}"]["post"]["parameters"]
    headers = {parameter["name"]: "sent" for parameter in parameters if parameter["in"] == "header"}
    service = lab.service(manifest(tool("a/b")))

    lab.gateway(service.bundle()).call("a/b", {"n": 1}, headers=headers)

    [call] = service.calls
    assert (call.method, call.path, call.body) == ("POST", "/tools/a/b", b'{"n":1}')
    assert {name: call.headers[name] for name in headers} == headers
