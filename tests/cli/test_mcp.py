"""The commands on a live MCP server, and an operator's settings in front of it."""

import json

import pytest
from click.testing import CliRunner

from bundlegate.cli.main import main
from tests.outside.servers import running
from tests.support.gateway import LEGACY, GatewayProcess, text_of
from tests.support.waiting import eventually, free_port

AGENT, ADMIN = ({"Authorization": f"Bearer {name}-token"} for name in ("agent", "admin"))


@pytest.fixture(scope="module")
def shop(module_lab):
    return running.shop(module_lab, "mcp2")


def run(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def saved(tmp_path):
    def save(value):
        (path := tmp_path / "saved.json").write_text(json.dumps(value), encoding="utf-8")
        return path

    return save


@pytest.mark.parametrize("path", ["/mcp", "/mcp/", "/sse", "/new/mcp"])
def test_check_finds_the_transport_and_the_era(shop, path):
    result = run("check", shop + path, "--strict")

    assert result.exit_code == 0, result.output
    assert "10 accepted" in result.stdout


@pytest.mark.parametrize("command", ["check", "docs", "import"])
@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("{shop}", "usually at /mcp or /sse"),
        ("{shop}/v1/mcp", "no MCP server"),
        ("http://127.0.0.1:{closed}/mcp", "no connection"),
        ("localhost:{closed}/mcp", "starts with http://"),
        ("npx -y some-server", "a bundle's command"),
    ],
)
def test_wrong_address_gets_its_cause(shop, command, source, words):
    result = run(command, source.format(shop=shop, closed=free_port()))

    assert result.exit_code == 2
    assert words in result.stderr


@pytest.mark.parametrize("command", [["check"], ["check", "--config"], ["serve", "--config"]])
def test_clients_list_of_servers_is_recognised(saved, command):
    result = run(*command, saved({"mcpServers": {"files": {"command": "npx", "args": ["server"]}}}))

    assert result.exit_code != 0
    assert "MCP client's list of servers" in result.output


@pytest.mark.parametrize("options", [[], ["--name-prefix", "shop_"]])
@pytest.mark.parametrize("selection", [[], ["--include", "quote"], ["--include", "greet"], ["--exclude", "*t"]])
def test_imported_server_does_not_differ_from_itself(shop, saved, options, selection):
    before = saved(json.loads(run("import", f"{shop}/mcp", *options).stdout))
    result = run("diff", before, f"{shop}/sse", *options, *selection)

    assert (result.exit_code, result.stdout) == (0, "No changes.\n"), result.output
    assert "instructions and capabilities are not compared" in result.stderr


def test_diff_tells_what_an_upgrade_breaks(shop, saved):
    before = json.loads(run("import", f"{shop}/mcp").stdout)
    before["tools"].append(before["tools"][0] | {"name": "refund"})
    before["prompts"][0]["arguments"][0]["required"] = False
    before["prompts"].append({"name": "haggle"})
    before["resources"][0]["uri"] = "mcp2://shop/inventory"
    before["resourceTemplates"][0]["description"] = "Older words."
    result = run("diff", saved(before), f"{shop}/mcp", "--format", "json")

    assert result.exit_code == 1
    assert {change["rule"]: change["verdict"] for change in json.loads(result.stdout)["changes"]} == {
        **dict.fromkeys(["tool-removed", "prompt-removed", "prompt-argument-changed", "resource-removed"], "breaking"),
        **dict.fromkeys(["prompt-changed", "resource-added", "resource-changed"], "compatible"),
    }


def test_docs_has_tools_prompts_and_resources(shop):
    page = run("docs", f"{shop}/mcp", "--exclude", "margins").stdout

    assert "## `quote`\n\nThe price of some items." in page
    assert "| `greet` | `name` (required), `tone` | A greeting. |" in page
    assert "| `item` | `mcp2://shop/items/{item}` |" in page
    assert "margins" not in page


def test_check_config_tells_clashes_and_settings_that_match_nothing(shop, saved):
    bundles = [
        {"id": "first", "mcpUrl": f"{shop}/mcp", "overrides": {"greet": {"name": "hello"}}},
        {"id": "second", "mcpUrl": f"{shop}/sse", "namePrefix": "b_", "include": ["stock"]},
        {"id": "third", "mcpUrl": f"{shop}/mcp", "include": ["greet"]},
    ]
    result = run("check", "--config", saved({"bundles": bundles}), "--format", "json")

    messages = {found["rule"]: found["message"] for found in json.loads(result.stdout)["findings"]}
    assert result.exit_code == 1
    assert messages.keys() == {"setting-matches-nothing", "uri-taken", "name-taken"}
    assert "Did you mean" not in messages["setting-matches-nothing"]
    assert "namePrefix" in messages["name-taken"]


def test_check_config_starts_each_program_and_tells_why_one_fails(saved, tmp_path):
    bundles = [
        {"id": "files", "command": running.npm_command("server-filesystem", tmp_path)},
        {"id": "no-folder", "command": running.npm_command("server-filesystem", tmp_path / "absent")},
        {"id": "one-string", "command": ["no-such-server --verbose"]},
    ]
    result = run("check", "--config", saved({"bundles": bundles}))

    assert result.exit_code == 2
    assert "Tools of files: 14 accepted." in result.stdout
    assert "None of the specified directories are accessible" in result.stderr
    assert "each argument as an item of its own" in result.stderr


def test_serve_needs_only_the_url(shop, lab):
    arguments = ["serve", "--mcp", f"{shop}/mcp", "--port", "0", "--name-prefix", "shop_", "--exclude", "fail"]
    lab.callback((gateway := GatewayProcess({}, arguments=arguments)).close)
    gateway.wait_listening()
    eventually(gateway.ready)

    assert gateway.names()[:3] == ["shop_quote", "shop_undescribed", "shop_work"]
    assert gateway.call("shop_quote", {"item": "tea"})["structuredContent"]["total"] == 7


def test_serve_says_where_a_program_goes():
    result = run("serve", "--mcp", "npx -y some-server")

    assert result.exit_code == 2
    assert "a bundle's command" in result.stderr


@pytest.fixture(scope="module")
def guarded(module_lab, shop):
    overrides = {"quote": {"name": "dozen", "description": "Twelve of them.", "fixedArguments": {"count": "12"}}}
    scopes = {"agent": [], "admin": ["admin"]}
    return module_lab.gateway(
        {"id": "shop", "mcpUrl": f"{shop}/mcp", "overrides": overrides, "exclude": ["cost"]},
        auth={"tokens": [{"subject": name, "token": f"{name}-token", "scopes": has} for name, has in scopes.items()]},
        access=[{"tools": ["*"], "scopes": []}, {"tools": ["greet", "margins"], "scopes": ["admin"]}],
        views=[{"path": "/prices", "include": ["dozen", "logo"]}],
    )


def test_override_renames_a_tool_and_fixes_an_argument(guarded):
    tool = guarded.result("tools/list", headers=AGENT)["tools"][0]

    assert (tool["name"], tool["description"], tool["_meta"]) == ("dozen", "Twelve of them.", {"com.example/cost": 3})
    assert list(tool["inputSchema"]["properties"]) == ["item"]
    assert guarded.call("dozen", {"item": "tea"}, headers=AGENT)["structuredContent"]["total"] == 84
    assert "count is not a known field" in text_of(guarded.call("dozen", {"item": "tea", "count": 1}, headers=AGENT))


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("prompts/get", {"name": "greet", "arguments": {"name": "민수"}}),
        (
            "completion/complete",
            {"ref": {"type": "ref/prompt", "name": "greet"}, "argument": {"name": "a", "value": ""}},
        ),
        ("resources/read", {"uri": "mcp2://shop/items/margins"}),
        ("resources/read", {"uri": "mcp2://shop/items/%6Dargins"}),
        ("resources/subscribe", {"uri": "mcp2://shop/items/margins"}),
    ],
)
def test_access_and_views_cover_prompts_and_resources(guarded, method, params):
    def reply(**options):
        return guarded.request(method, params, version=LEGACY, **options)

    assert "result" in reply(headers=ADMIN).json()
    assert "scopes: admin" in reply(headers=AGENT).json()["error"]["message"]
    assert "error" in reply(headers=ADMIN, url=f"{guarded.origin}/prices").json()


def test_excluded_template_is_not_read_through_a_wider_one(guarded):
    reply = guarded.request("resources/read", {"uri": "mcp2://shop/items/tea/cost"}, headers=ADMIN)

    assert "Resource not found" in reply.json()["error"]["message"]
