import pytest

from tests.support.gateway import ERAS, STATELESS
from tests.support.manifests import manifest, tool
from tests.support.waiting import eventually

READS = {"readOnlyHint": True}
TOOLS = [
    tool("a.get", annotations=READS, title="a.get", meta={"aliases": ["old/get", "a_get"]}),
    tool("a.put", meta={"aliases": ["secret.put"]}),
    tool("a.hidden", annotations=READS, meta={"listed": False}),
    tool("a.off", annotations=READS, meta={"enabled": False}),
    tool("b/get", annotations={"readOnlyHint": False}),
]
GET = {"a.get", "old/get", "a_get"}
NAMES = GET | {"a.put", "secret.put", "a.hidden", "a.off", "b/get"}
NAMES |= {name.replace(".", "_").replace("/", "_") for name in NAMES}
VIEWS = [
    ({"path": "/a", "include": ["a.*"], "exclude": ["secret.*"]}, ["a.get"], GET | {"a.hidden"}),
    ({"path": "/mcp/old/", "include": ["old/*", "b/ge?"]}, ["a.get", "b/get"], GET | {"b/get"}),
    ({"path": "/mcp/read", "readOnly": True}, ["a.get"], GET | {"a.hidden"}),
    ({"path": "/", "include": ["nothing"]}, [], set()),
    (
        {"path": "/portable", "exclude": ["a.put"], "portableNames": True},
        ["a_get", "b_get"],
        {"a_get", "old_get", "a_hidden", "b_get"},
    ),
]
PORTABLE = {"views": [{"path": "/p", "exclude": ["x.*"], "portableNames": True}], "refreshIntervalMillis": 100}


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.service(manifest(*TOOLS))


@pytest.fixture(scope="module")
def gateway(module_lab, service):
    return module_lab.gateway(service.bundle(), views=[view for view, _, _ in VIEWS])


@pytest.mark.parametrize("version", ERAS)
@pytest.mark.parametrize(("view", "listed", "callable_names"), VIEWS, ids=[view["path"] for view, _, _ in VIEWS])
def test_view_offers_its_tools_and_no_other_under_any_name(gateway, service, view, listed, callable_names, version):
    url = gateway.origin + view["path"].rstrip("/")
    assert gateway.names(url=url, version=version) == gateway.names(url=f"{url}/", version=version) == listed
    before = len(service.calls)
    replies = {name: gateway.request("tools/call", {"name": name}, url=url, version=version).json() for name in NAMES}
    assert {name for name, reply in replies.items() if "result" in reply} == callable_names
    assert {reply["error"]["code"] for reply in replies.values() if "error" in reply} == {-32602}
    assert len(service.calls) - before == len(callable_names)


def test_main_path_keeps_every_tool(gateway):
    assert gateway.names() == ["a.get", "a.put", "b/get"]


@pytest.mark.parametrize("path", ["/mcp/raed", "/mcp/read/more", "/a/mcp", "/mcp/read/%2e%2e", "/other"])
def test_path_beside_a_view_serves_nothing(gateway, path):
    assert gateway.request("tools/list", url=gateway.origin + path).status_code == 404


def test_portable_entry_differs_only_in_its_name(gateway):
    entry = gateway.result("tools/list")["tools"][0]
    assert gateway.result("tools/list", url=f"{gateway.origin}/portable")["tools"][0] == entry | {"name": "a_get"}


def test_portable_name_is_mirrored_as_sent_and_calls_the_real_address(gateway, service):
    options = {"url": f"{gateway.origin}/portable", "version": STATELESS}
    gateway.call("b_get", **options)
    assert service.calls[-1].path == "/tools/b/get"
    reply = gateway.request("tools/call", {"name": "b_get"}, headers={"Mcp-Name": "b/get"}, **options)
    assert reply.json()["error"]["code"] == -32020


def refusal(gateway):
    [line] = eventually(lambda: gateway.events("manifest_refused"))
    return line["bundle"], [(finding["rule"], finding["pointer"]) for finding in line["findings"]]


def test_collision_within_a_bundle_refuses_its_manifest(lab):
    apart = [tool("a.b"), tool("x.y"), tool("x_y")]
    service = lab.service(manifest(*apart))
    gateway = lab.gateway(service.bundle(), **PORTABLE)
    service.manifest = manifest(*apart, tool("c", meta={"aliases": ["a/b"]}))
    assert refusal(gateway) == ("test", [("portable-name-collision", "/tools/3/_meta/aliases/0")])
    assert gateway.names(url=f"{gateway.origin}/p") == ["a_b", "x_y"]


def test_collision_across_bundles_refuses_the_newcomer_until_the_name_is_free(lab):
    first, second = lab.service(manifest(bundle_id="first")), lab.service(manifest(tool("a.b"), bundle_id="second"))
    gateway = lab.gateway(first.bundle("first"), second.bundle("second"), **PORTABLE)
    first.manifest = manifest(tool("a_b"), bundle_id="first")
    assert refusal(gateway) == ("first", [("portable-name-collision", "/tools/0/name")])
    gateway.call("a_b", url=f"{gateway.origin}/p")
    second.manifest = manifest(bundle_id="second")
    eventually(lambda: gateway.names() == ["a_b"])
    gateway.call("a_b", url=f"{gateway.origin}/p")
    assert [[call.path for call in service.calls] for service in (first, second)] == [["/tools/a_b"], ["/tools/a.b"]]
