"""Real servers behind the gateway: the official clients see what they see without it, in each pair of eras."""

import functools
import itertools
import json

import pytest

from tests.outside.servers import running
from tests.outside.servers.visitors import ANSWERS, python_visit, typescript_visitor
from tests.support.gateway import ERAS, STATELESS, text_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(300)

TRANSPORTS = ["http", "sse", "stdio"]
SHOPS = [*((name, way) for name in running.SHOPS for way in TRANSPORTS), ("mcp2", "new-only")]
LISTS = [(f"{what}/list", {}) for what in ("tools", "prompts", "resources", "resources/templates")]
DOCUMENT = "demo://resource/static/document/features.md"
OF_THE_ERA = ("resultType", "ttlMs", "cacheScope")


class Setup:
    """Starts each part once. Each transport has a gateway with all servers, and each server a view of it."""

    def __init__(self, lab):
        self.lab = lab
        self.origin = functools.cache(self._origin)
        self.gateway = functools.cache(self._gateway)

    def _origin(self, name, transport="streamableHttp"):
        return running.everything(self.lab, transport) if name == "everything" else running.shop(self.lab, name)

    def _locator(self, name, way):
        if way == "stdio":
            command = running.npm_command("server-everything") if name == "everything" else running.shop_command(name)
            return {"command": command, "env": running.QUIET, "callersRoots": True}
        origin = self.origin(name, "sse") if (name, way) == ("everything", "sse") else self.origin(name)
        return {"mcpUrl": origin + {"http": "/mcp", "sse": "/sse", "new-only": "/new/mcp"}[way]}

    def _gateway(self, way):
        names = ["mcp2"] if way == "new-only" else ["everything", *running.SHOPS]
        bundles = [{"id": name, "namePrefix": f"{name}__", **self._locator(name, way)} for name in names]
        views = [{"path": f"/{name}", "include": [f"{name}__*"]} for name in names]
        gateway = self.lab.gateway(*bundles, views=views, ready=False, manifestTimeoutMillis=30_000)
        eventually(gateway.ready, seconds=120)
        return gateway

    def directly(self, visit, name, era, steps, **options):
        return visit(f"{self.origin(name)}/mcp", era == STATELESS, steps, **options)

    def through(self, visit, name, way, era, steps, **options):
        """What the client saw, less the prefix."""
        prefix = f"{name}__"
        steps = [(method, prefixed(params, prefix)) for method, params in steps]
        seen = visit(f"{self.gateway(way).origin}/{name}", era == STATELESS, steps, **options)
        assert seen["version"] == era
        return json.loads(json.dumps(seen).replace(f'"name": "{prefix}', '"name": "'))


def prefixed(params, prefix):
    named = {"name": prefix + params["name"]} if "name" in params else {}
    return params | named | ({"ref": prefixed(params["ref"], prefix)} if "ref" in params else {})


@pytest.fixture(scope="module")
def setup(module_lab):
    return Setup(module_lab)


@pytest.fixture(scope="module", params=["python", "typescript"])
def visit(request, module_lab):
    return python_visit if request.param == "python" else typescript_visitor(module_lab)


def call(name, /, **arguments):
    return "tools/call", {"name": name, "arguments": arguments}


def read(uri):
    return "resources/read", {"uri": uri}


def complete(ref, name, value, **more):
    return "completion/complete", {"ref": ref, "argument": {"name": name, "value": value}, **more}


def wait(what, count):
    return "wait", {"for": what, "count": count}


def plain(outcome):
    """Without what a client knows anyway, or only one era has."""
    meta = {key: value for key, value in outcome.get("_meta", {}).items() if "modelcontextprotocol" not in key}
    kept = {key: value for key, value in outcome.items() if key not in OF_THE_ERA}
    if "tools" in kept:  # in 2026-07-28 the TypeScript client drops this, which is the default
        kept["tools"] = [{"execution": {"taskSupport": "forbidden"}} | tool for tool in kept["tools"]]
    return {"isError": False, **kept, "_meta": meta}


def assert_same(relayed, direct, steps):
    for step, *outcomes in zip(steps, relayed["outcomes"], direct["outcomes"], strict=True):
        assert plain(outcomes[0]) == plain(outcomes[1]), step
    assert relayed["progress"] == direct["progress"]
    assert relayed.get("instructions") == direct.get("instructions")


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize(("name", "way"), SHOPS)
def test_python_server_looks_the_same_through_the_gateway(setup, visit, name, way, era):
    template = f"{name}://shop/items/{{item}}"
    completions = [
        complete({"type": "ref/prompt", "name": "greet"}, "name", "김"),
        complete({"type": "ref/resource", "uri": template}, "item", "te"),
    ]
    steps = [
        call("quote", item="녹차", count=3),
        *LISTS,
        call("undescribed"),
        call("fail"),
        ("tools/call", {"name": "whose", "arguments": {}, "_meta": {"com.example/tenant": "acme"}}),
        ("prompts/get", {"name": "greet", "arguments": {"name": "민수"}}),
        *(read(f"{name}://shop/{path}") for path in ("stock", "logo", "items/tea", "items/%EC%B0%A8/cost")),
        *(completions if name != "fastmcp" else []),
        call("work"),
        wait("logs", 1),
    ]
    direct, relayed = setup.directly(visit, name, era, steps), setup.through(visit, name, way, era, steps)

    assert [outcome for outcome in direct["outcomes"] if "error" in outcome] == []
    assert direct["outcomes"][0]["structuredContent"]["total"] == 21
    assert_same(relayed, direct, steps)
    assert relayed["progress"] == [[1, 2, "단계 1"], [2, 2, "단계 2"]]
    assert relayed["logs"] == [log for log in direct["logs"] if log["level"] == "warning"] != []


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize(("name", "way"), SHOPS)
def test_questions_reach_the_client_and_its_answers_the_server(setup, visit, name, way, era):
    seen = setup.through(visit, name, way, era, [call(tool) for tool in ("elicit", "sample", "roots", "log_in")])

    texts = [outcome.get("error") or text_of(outcome) for outcome in seen["outcomes"]]
    assert texts == ["민수", "Old pond", "file:///srv/project", "accept"]
    form, sampling, login = seen["questions"]
    assert (form["message"], list(form["requestedSchema"]["properties"])) == ("Who are you?", ["name"])
    assert sampling["maxTokens"] == 20
    assert login["url"] == "https://shop.invalid/login"


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize(("name", "way"), SHOPS)
def test_client_that_cannot_be_asked_is_told_so(setup, name, way, era):
    needs = {"elicit": "elicitation", "sample": "sampling", "roots": "roots"}
    seen = setup.through(python_visit, name, way, era, [call(tool) for tool in needs], answers=None)

    for capability, outcome in zip(needs.values(), seen["outcomes"], strict=True):
        assert outcome.get("isError") or "error" in outcome
        assert capability in json.dumps(outcome).lower()
        assert "capability" in json.dumps(outcome)


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("way", TRANSPORTS)
def test_server_everything_looks_the_same_through_the_gateway(setup, visit, way, era):
    steps = [
        *LISTS,
        call("echo", message="안녕"),
        call("get-sum", a=0.1, b=2),
        call("get-tiny-image"),
        call("get-annotated-message", messageType="error", includeImage=True),
        call("get-structured-content", location="Chicago"),
        call("get-resource-links", count=2),
        ("prompts/get", {"name": "args-prompt", "arguments": {"city": "서울"}}),
        ("prompts/get", {"name": "args-prompt", "arguments": {}}),
        read(DOCUMENT),
        read("demo://resource/dynamic/text/none"),
        complete({"type": "ref/resource", "uri": "demo://resource/dynamic/text/{resourceId}"}, "resourceId", "1"),
        complete(
            {"type": "ref/prompt", "name": "completable-prompt"},
            "name",
            "",
            context={"arguments": {"department": "Sales"}},
        ),
        call("trigger-elicitation-request"),
        call("trigger-sampling-request", prompt="A haiku"),
        call("trigger-url-elicitation", url="https://shop.invalid/login", elicitationId="login-1"),
        call("trigger-long-running-operation", duration=0.1, steps=2),
    ]
    direct = setup.directly(visit, "everything", era, steps)
    relayed = setup.through(visit, "everything", way, era, steps)

    tools = direct["outcomes"][0]["tools"]
    tools[:] = [tool for tool in tools if tool["name"] != "simulate-research-query"]  # it runs only as a task
    assert len(tools) > 12
    assert_same(relayed, direct, steps)
    assert [each[0] for each in relayed["progress"]] == [1, 2]
    assert len(relayed["questions"]) == 3


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("way", TRANSPORTS)
def test_subscriber_hears_updates_of_a_server_with_a_handshake(setup, visit, way, era):
    toggle = call("toggle-subscriber-updates")
    steps = [("subscribe", {"uri": DOCUMENT}), toggle, wait("updates", 1), toggle]
    seen = setup.through(visit, "everything", way, era, steps)

    assert seen["outcomes"][0] == {}
    assert set(seen["updates"]) == {DOCUMENT}


@pytest.mark.parametrize(("way", "era"), [*itertools.product(["http", "new-only"], ERAS), ("stdio", STATELESS)])
def test_subscriber_hears_updates_of_a_server_that_takes_subscriptions_only_in_2026(setup, visit, way, era):
    steps = [("subscribe", {"uri": "mcp2://shop/stock"}), call("restock"), wait("updates", 1)]
    seen = setup.through(visit, "mcp2", way, era, steps)

    assert seen["outcomes"][0] == {}
    assert seen["updates"] == ["mcp2://shop/stock"]


@pytest.mark.parametrize("era", ERAS)
def test_server_that_asks_for_roots_between_calls_still_gets_the_callers(module_lab, setup, era):
    """It asks 350 ms after the handshake, and keeps the answer. No other test may have opened this session."""
    gateway = module_lab.gateway({"id": "everything", "mcpUrl": f"{setup.origin('everything')}/mcp"})
    steps = [call("echo", message=""), ("pause", {"seconds": 1}), call("get-roots-list")]

    assert "file:///srv/project" in text_of(python_visit(gateway.url, era == STATELESS, steps)["outcomes"][-1])


@pytest.fixture(scope="module")
def files(module_lab, tmp_path_factory):
    """A gateway, the folder that it serves, and one that it does not."""
    served, private = (tmp_path_factory.mktemp(name).resolve() for name in ("자료", "private"))
    (private / "key").write_text("secret", encoding="utf-8")
    bundle = {"id": "files", "command": running.npm_command("server-filesystem", served), "exclude": ["move_file"]}
    return module_lab.gateway(bundle), served, private


@pytest.mark.parametrize("era", ERAS)
def test_server_filesystem_serves_its_folder_and_not_the_callers_roots(files, visit, era):
    gateway, served, private = files
    note = str(served / "메모.txt")
    steps = [
        call("write_file", path=note, content=f"한 줄\r\n{era}"),
        call("read_text_file", path=note),
        call("read_text_file", path=str(private / "key")),
        call("read_text_file", path=7),
        call("move_file", source=note, destination=f"{note}.old"),
    ]
    answers = ANSWERS | {"roots/list": {"roots": [{"uri": private.as_uri()}]}}
    _, text, denied, invalid, excluded = visit(gateway.url, era == STATELESS, steps, answers)["outcomes"]

    assert text["structuredContent"] == {"content": f"한 줄\r\n{era}"}
    assert denied["isError"]
    assert "Access denied" in text_of(denied)
    assert invalid["isError"]
    assert "invalid_arguments" in [line["outcome"] for line in gateway.events("tool_call")]
    assert "Unknown tool" in excluded["error"]["message"]
