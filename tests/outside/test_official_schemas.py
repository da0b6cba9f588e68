"""What a real gateway says, judged by the official MCP schema of each version.

Two things cannot pass, and a test pins each: a boolean property schema, which is published as received, and
before 2025-11-25 an error whose request has no readable id, where JSON-RPC demands the null that MCP forbids.
"""

import contextlib
import json

import pytest

from bundlegate.protocol.results import RESULT_MEDIA_TYPE
from tests.outside.official_schemas import (
    VERSIONS,
    WITH_BATCHES,
    checked_result,
    each_version,
    error_violations,
    violations,
)
from tests.support.arguments import minimal_arguments
from tests.support.gateway import LEGACY, STATELESS, rpc
from tests.support.manifests import manifest, tool
from tests.support.needs import EXAMPLES, outside_data
from tests.support.service import Answer
from tests.support.sse import listening
from tests.support.waiting import eventually

HINTS = {"audience": ["user"], "priority": 0.5, "lastModified": "2026-01-01T00:00:00Z"}
LINK = {"type": "resource_link", "uri": "file:///a.txt", "name": "a"}
BLOCKS = [
    {"type": "text", "text": "안녕"},
    {"type": "image", "data": "AAAA", "mimeType": "image/png"},
    {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
    {**LINK, "title": "A", "description": "A file.", "mimeType": "text/plain", "size": 3.0},
    {**LINK, "title": None, "description": None, "mimeType": None, "size": None},
    {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "a", "mimeType": None}},
    {"type": "resource", "resource": {"uri": "file:///a.bin", "blob": "AAAA", "mimeType": "application/pdf"}},
]


def declared(**result):
    return Answer(result, content_type=RESULT_MEDIA_TYPE)


SUCCESSES = {
    "json": Answer({"a": 1}),
    "text": Answer("a", content_type="text/plain"),
    "empty": Answer(),
    "image": Answer(b"\x89", content_type="image/png"),
    "audio": Answer(b"\x89", content_type="audio/wav"),
    "binary": Answer(b"\x89", content_type="application/pdf"),
    "blocks": declared(content=BLOCKS, structuredContent=None, isError=None),
    "hinted": declared(content=[{**block, "annotations": HINTS} for block in BLOCKS]),
    "null-hints": declared(content=[{**block, "annotations": dict.fromkeys(HINTS)} for block in BLOCKS]),
    "odd-extras": declared(content=[{**block, "_meta": 1, "icons": 1} for block in BLOCKS], _meta=1, resultType=1),
    "array-structure": declared(content=[], structuredContent=[1]),
    "typed.json": Answer({"a": None}),
    "typed.declared": declared(content=[], structuredContent={"a": 1}),
}
FAILURES = {
    "declared-error": declared(content=BLOCKS, isError=True),
    "bad-block": declared(content=[{"type": "video"}]),
    "typed.mismatch": Answer({}),
    "typed.array": Answer([1]),
    "refused": Answer({"message": "no"}, 422),
    "redirect": Answer(status=302),
    "broken": Answer(status=500),
    "dropped": lambda _: None,
}


@pytest.fixture(scope="module")
def real_tools():
    return json.loads(outside_data("data/github-tools.manifest.json").read_bytes())


@pytest.fixture(scope="module")
def gateway(module_lab, real_tools):
    answers = SUCCESSES | FAILURES
    typed = {"outputSchema": {"type": "object", "required": ["a"]}}
    service = module_lab.service(manifest(*(tool(n, **typed if n.startswith("typed.") else {}) for n in answers)))
    service.routes.update({f"/tools/{name}": answer for name, answer in answers.items()})
    github = module_lab.service(real_tools).bundle(real_tools["bundleId"], ignoreManifestEndpoints=True)
    return module_lab.gateway(github, service.bundle(), limits={"maxRequestBytes": 20_000})


@pytest.fixture(scope="module")
def listing_of(module_lab):
    """Has one gateway serve a manifest, and gives its tools/list result in each version."""
    service = module_lab.service(manifest())
    gateway = module_lab.gateway(service.bundle(ignoreManifestEndpoints=True), refreshIntervalMillis=100)

    def serve(document):
        marker = f"marker{len(service.fetches)}"
        service.manifest = {**document, "bundleId": "test", "tools": [*document["tools"], tool(marker)]}
        eventually(lambda: marker in gateway.names())
        return {version: gateway.result("tools/list", version=version) for version in VERSIONS}

    return serve


def test_every_official_schema_is_used():
    assert sorted(path.stem for path in outside_data("data/mcp-schema").glob("*.json")) == VERSIONS


@each_version
@pytest.mark.parametrize("request_id", [0, "a"])
def test_opening_replies_are_valid(gateway, version, request_id):
    hello = {"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    requests = {"server/discover": None} if version == STATELESS else {"initialize": hello, "ping": None}
    for method, params in requests.items():
        checked_result(gateway, version, method, params, request_id=request_id)


@each_version
def test_real_tools_are_listed_and_called_with_valid_replies(gateway, real_tools, version):
    listed = checked_result(gateway, version, "tools/list")["tools"]
    assert len(real_tools["tools"]) == 117 == len(listed) - len(SUCCESSES | FAILURES)
    for entry in listed[:117]:
        params = {"name": entry["name"], "arguments": minimal_arguments(entry["inputSchema"])}
        assert not checked_result(gateway, version, "tools/call", params)["isError"], params
    needy = next(entry["name"] for entry in listed if entry["inputSchema"].get("required"))
    assert checked_result(gateway, version, "tools/call", {"name": needy})["isError"]


@each_version
def test_every_kind_of_tool_result_is_valid(gateway, version):
    results = {name: checked_result(gateway, version, "tools/call", {"name": name}) for name in SUCCESSES | FAILURES}
    assert {name for name, result in results.items() if result["isError"]} == set(FAILURES)
    kinds = {block["type"] for block in results["blocks"]["content"]}
    assert kinds == {block["type"] for block in BLOCKS} - ({"resource_link"} if version == WITH_BATCHES else set())


def test_every_example_manifest_gives_a_valid_list(listing_of):
    paths = [EXAMPLES / "manifest-response.json", *sorted((EXAMPLES / "valid").glob("*.json"))]
    assert len(paths) > 10
    for path in paths:
        for version, result in listing_of(json.loads(path.read_bytes())).items():
            booleans = [
                f"$.tools[{index}].{field}.properties.{name}"
                for index, entry in enumerate(result["tools"])
                for field in ("inputSchema", "outputSchema")
                for name, schema in entry.get(field, {}).get("properties", {}).items()
                if isinstance(schema, bool) and version != STATELESS
            ]
            assert violations(version, "ListToolsResult", result) == sorted(booleans), (path.name, version)


def test_boolean_property_schema_is_the_only_thing_that_an_older_list_schema_refuses(listing_of):
    schema = {"type": "object", "properties": {"a": True, "b": False, "c": {"properties": {"d": True}}}}
    for version, result in listing_of(manifest(tool(inputSchema=schema))).items():
        assert result["tools"][0]["inputSchema"] == schema
        expected = [] if version == STATELESS else [f"$.tools[0].inputSchema.properties.{name}" for name in "ab"]
        assert violations(version, "ListToolsResult", result) == expected


def test_batch_reply_is_valid(gateway):
    calls = [("ping", None), ("tools/call", {"name": "blocks"}), ("tools/call", {"name": "unknown"})]
    reply = gateway.http.post(gateway.url, json=[rpc(*call, request_id=n)[0] for n, call in enumerate(calls)]).json()
    assert ["result" in message for message in reply] == [True, True, False]
    assert violations(WITH_BATCHES, "JSONRPCBatchResponse", reply) == []
    assert violations(WITH_BATCHES, "CallToolResult", reply[1]["result"]) == []


@each_version
def test_errors_that_answer_a_request_are_valid(gateway, version):
    body, headers = rpc("tools/list", version=version)
    future = json.loads(json.dumps(rpc("tools/list", version=STATELESS)).replace(STATELESS, "2099-01-01"))
    replies = [
        ("MethodNotFoundError", gateway.request("prompts/list", version=version)),
        ("InvalidParamsError", gateway.request("tools/call", {"name": "unknown"}, version=version)),
        ("InvalidParamsError", gateway.request("tools/call", {"name": "json", "arguments": 1}, version=version)),
        ("InvalidRequestError", gateway.http.post(gateway.url, json={**body, "jsonrpc": "1.0"}, headers=headers)),
    ]
    for name, reply in replies:
        assert error_violations(version, reply.json()) == []
        assert violations(STATELESS, name, reply.json()["error"]) == []
    if version == STATELESS:
        mismatch = gateway.request("tools/list", version=version, headers={"Mcp-Method": "ping"})
        assert violations(version, "HeaderMismatchError", mismatch.json()) == []
        unsupported = gateway.http.post(gateway.url, json=future[0], headers=future[1])
        assert violations(version, "UnsupportedProtocolVersionError", unsupported.json()) == []


@pytest.fixture(scope="module")
def unready(module_lab):
    auth = {"tokens": [{"subject": "test", "token": "t" * 32}]}
    return module_lab.gateway(module_lab.service(Answer(status=500)).bundle(), ready=False, auth=auth)


@each_version
def test_error_for_a_missing_list_is_valid(unready, version):
    reply = unready.request("tools/list", version=version, headers={"Authorization": f"Bearer {'t' * 32}"})
    assert (reply.status_code, error_violations(version, reply.json())) == (503, [])


@each_version
def test_error_without_a_known_id_is_valid_but_for_the_null_that_older_versions_lack(gateway, unready, version):
    body, headers = rpc("tools/list", version=version)
    replies = [
        (400, gateway.http.post(gateway.url, content=b"{", headers=headers)),
        (400, gateway.http.post(gateway.url, json=[], headers=headers)),
        (400, gateway.request("tools/list", version=version, request_id=1.5)),
        (401, unready.request("tools/list", version=version)),
        (403, gateway.request("tools/list", version=version, headers={"Origin": "https://other.example"})),
        (405, gateway.http.delete(gateway.url, headers=headers)),
        (406, gateway.request("tools/list", version=version, headers={"Accept": "text/html"})),
        (413, gateway.http.post(gateway.url, json={**body, "padding": "x" * 20_000}, headers=headers)),
        (415, gateway.request("tools/list", version=version, headers={"Content-Type": "text/plain"})),
    ]
    for status, reply in replies:
        assert reply.status_code == status
        assert error_violations(version, reply.json()) == ([] if version >= LEGACY else ["$.id"])
        assert version >= LEGACY or reply.json()["id"] is None


def test_every_message_of_a_stream_is_valid(lab):
    service = lab.service(manifest())
    gateway = lab.gateway(service.bundle(), refreshIntervalMillis=100)
    with contextlib.ExitStack() as stack:
        streams = {version: stack.enter_context(listening(gateway, version)) for version in VERSIONS}
        assert violations(STATELESS, "SubscriptionsAcknowledgedNotification", streams[STATELESS].opening) == []
        service.manifest = manifest(tool())
        for version, stream in streams.items():
            message = stream.message()
            for name in ("JSONRPCNotification", "ToolListChangedNotification"):
                assert violations(version, name, message) == []
        assert gateway.terminate() == 0
        assert violations(STATELESS, "SubscriptionsListenResultResponse", streams[STATELESS].message()) == []


@each_version
def test_check_catches_a_spoiled_reply(gateway, version):
    listing = gateway.result("tools/list", version=version)
    listing["tools"][0]["input_schema"] = listing["tools"][0].pop("inputSchema")
    listing["tools"][1]["description"] = None
    assert violations(version, "ListToolsResult", listing) == ["$.tools[0]", "$.tools[1].description"]
    result = gateway.call("image", version=version)
    del result["content"][0]["mimeType"]
    assert violations(version, "CallToolResult", result) == ["$.content[0]"]
    error = gateway.request("prompts/list", version=version).json()
    error["error"]["code"] = "-32601"
    assert error_violations(version, error) == ["$.error.code"]


def test_check_catches_the_reply_of_another_version(gateway):
    result = gateway.call("blocks", version=LEGACY)
    assert violations(WITH_BATCHES, "CallToolResult", result) == ["$.content[3]", "$.content[4]"]
    assert violations(STATELESS, "CallToolResult", result) == ["$"]
