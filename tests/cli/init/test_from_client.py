"""`init --from`, on the files that MCP clients and their users write."""

import json
import re
import sys
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from mcp import StdioServerParameters

from bundlegate.config.loading import parse_config
from tests.cli.init.running import checked, init, refusal, run
from tests.outside.servers import running
from tests.outside.servers.visitors import python_visit
from tests.support.manual import block, shell
from tests.support.stdio import INHERITED

URL = "http://127.0.0.1:9/mcp"
SECRET = "s3cr3tV4lu3x9Qz"
VS_CODE = """{
  // The token is asked for. /* This is no block comment.
  "inputs": [{"id": "wiki-token", "type": "promptString", "description": "The wiki's token", "password": true},],
  "servers": {
    /* "old": {"command": "old"}, */
    "Wiki": {"type": "sse", "url": "http://127.0.0.1:9//sse",
      "headers": {"Authorization": "Bearer ${input:wiki-token}"}},
    "files": {
      "command": "~/bin/files", "args": ["${workspaceFolder}${/}docs", 8080, "서울 \\ud83d\\ude00",], "cwd": null,
      "env": {"REGION": "${env:REGION}", "RATE": 1.10, "DEBUG": true, "UNSET": null}, "envFile": ".env",
    },
  },
}
"""


def from_servers(**servers):
    return init("--from", "-", input=json.dumps({"mcpServers": servers}))


def loaded(printed, **environment):
    return parse_config(printed.text.encode(), environment).bundles


def test_manuals_steps_put_a_clients_servers_behind_the_gateway(tmp_path):
    program, *arguments = running.shop_command("mcp2")
    needs_key = ["-c", f'test "${{#API_KEY}}" = {len(SECRET)} && exec "$@"', "sh", program, *arguments]
    servers = {
        "shop": {"command": program, "args": arguments},
        "wiki": {"command": "sh", "args": needs_key, "env": {"API_KEY": SECRET}},
    }
    (tmp_path / "claude_desktop_config.json").write_text(json.dumps({"mcpServers": servers}), encoding="utf-8")
    steps = shell(block("docs/guides/desktop.md", "bundlegate init --from"), tmp_path, WIKI_API_KEY=SECRET)
    assert steps.returncode == 0, steps
    assert SECRET not in steps.stderr + (tmp_path / "bundlegate.yaml").read_text(encoding="utf-8")

    text = block("docs/guides/desktop.md", '{"mcpServers"').replace("the value from your old settings", SECRET)
    text = text.replace("/home/ann/.local/bin", str(Path(sys.executable).parent)).replace("/home/ann", str(tmp_path))
    [entry] = json.loads(text)["mcpServers"].values()
    calls = [("tools/call", {"name": f"{name}_quote", "arguments": {"item": "tea"}}) for name in servers]
    seen = python_visit(StdioServerParameters(**entry | {"env": INHERITED | entry["env"]}), True, calls)
    assert [each["structuredContent"]["total"] for each in seen["outcomes"]] == [7, 7]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_file_of_vs_code_is_read_with_its_comments_and_placeholders(tmp_path, encoding, newline):
    (file := tmp_path / ".vscode" / "mcp.json").parent.mkdir()
    file.write_text(VS_CODE, encoding=encoding, newline=newline)
    printed = init("--from", file, env={"HOME": "/home/ann"})
    wiki, files = loaded(printed, WIKI_TOKEN="abc", REGION="kr", HOME="/home/ann")

    assert (wiki.name_prefix, wiki.mcp_url, wiki.transport) == ("wiki_", "http://127.0.0.1:9//sse", "sse")
    assert wiki.headers == {"Authorization": "Bearer abc"}
    assert files.command == ["/home/ann/bin/files", f"{tmp_path}/docs", "8080", "서울 😀"]
    assert files.env == {"REGION": "kr", "RATE": "1.10", "DEBUG": "true"}
    assert printed.variables == ["WIKI_TOKEN", "REGION"]
    assert "WIKI_TOKEN: The wiki's token" in printed.notes
    assert "envFile is not carried over" in printed.notes


@pytest.mark.parametrize(("home", "asked"), [("/home/ann", []), ("", ["HOME"]), (None, ["HOME"])])
def test_home_is_asked_for_only_where_it_is_not_set(home, asked):
    settings = json.dumps({"mcpServers": {"files": {"command": "~/bin/files"}}})
    assert init("--from", "-", input=settings, env={"HOME": home}).variables == asked


@pytest.mark.parametrize(
    ("entry", "value"),
    [
        ({"env": {"API_KEY": SECRET}}, SECRET),
        ({"env": {"PASSWORD": "zq"}}, "zq"),
        ({"env": {"PASSWORD": "a b;c$D${"}}, "a b;c$D${"),
        ({"env": {"ACCOUNT": SECRET}}, SECRET),
        ({"env": {"DATABASE": "postgres://ann:hunter2@db/shop"}}, "postgres://ann:hunter2@db/shop"),
        ({"env": {"HEADERS": '{"Authorization": "Bearer hunter2"}'}}, '{"Authorization": "Bearer hunter2"}'),
        ({"env": {"DSN": "root:hunter2@tcp(db:3306)/shop"}}, "root:hunter2@tcp(db:3306)/shop"),
        ({"env": {"DB": "Server=db;Password=a hunter2;"}}, "Server=db;Password=a hunter2;"),
        ({"args": ["-phunter2"]}, "hunter2"),
        ({"args": ["--token", "-hunter2abc"]}, "-hunter2abc"),
        ({"args": ["--token", "hunter2"]}, "hunter2"),
        ({"args": ["--api-key=hunter2"]}, "hunter2"),
        ({"args": ["-p", "hunter2"]}, "hunter2"),
        ({"args": ["--password", "hunter=2"]}, "hunter=2"),
        ({"args": [SECRET]}, SECRET),
        ({"args": ["run", "-e", "DB_PASSWORD=hunter2"]}, "hunter2"),
        ({"args": ["--header", "Authorization: Bearer hunter2"]}, "hunter2"),
        ({"args": ["mysql://ann:hunter%402@db"]}, "mysql://ann:hunter%402@db"),
        ({"url": f"{URL}?page=1&api_key=hunter%2F2+x"}, "hunter%2F2+x"),
        ({"url": f"http://127.0.0.1:9/s/{SECRET}/mcp"}, SECRET),
        ({"url": URL, "headers": {"Authorization": "Basic YW5uOmh1bnRlcjI="}}, "YW5uOmh1bnRlcjI="),
        ({"url": URL, "headers": {"Cookie": "sid=hunter2; a=b"}}, "sid=hunter2; a=b"),
    ],
)
def test_secret_is_not_printed_and_its_variable_gives_the_same_server(entry, value):
    printed = from_servers(shop=entry if "url" in entry else {"command": "server", **entry})
    assert [each for each in (value, "hunter", SECRET) if each in printed.text + printed.notes] == []

    [variable] = printed.variables
    [bundle] = loaded(printed, **{variable: value})
    assert (bundle.command or ["server"])[1:] == entry.get("args", [])
    assert (bundle.mcp_url, bundle.env) == (entry.get("url"), entry.get("env", {}))
    assert bundle.headers == entry.get("headers", {})


def test_secret_beside_a_variable_in_a_default_or_in_a_login_is_not_printed():
    env = {"DSN": "postgres://ann:hunter2@${env:HOST}/shop", "TOKEN": "${TOKEN:-hunter3}", "MODE": "${MODE:-fast}"}
    printed = from_servers(db={"command": "db", "env": env}, wiki={"url": "http://ann:hunter4@127.0.0.1:9/mcp"})
    assert "hunter" not in printed.text + printed.notes

    db, wiki = loaded(printed, DB_PASSWORD="pw", HOST="db", TOKEN="t", WIKI_LOGIN="YTpi")
    assert db.env == {"DSN": "postgres://ann:pw@db/shop", "TOKEN": "t", "MODE": "fast"}
    assert (wiki.mcp_url, wiki.headers) == (URL, {"Authorization": "Basic YTpi"})


def test_ordinary_values_stay(tmp_path):
    arguments = ["-y", "@modelcontextprotocol/server-filesystem@2025.8.21", str(tmp_path), "-p", "80:80", "1e3", "no"]
    env = {"LOG_LEVEL": "info", "MAX_TOKENS": "4096", "TOKEN_URL": "http://127.0.0.1:9/token", "EMPTY": ""}
    [bundle] = loaded(from_servers(files={"command": "npx", "args": arguments, "env": env}))
    assert (bundle.command, bundle.env) == (["npx", *arguments], env)


@settings(derandomize=True, database=None, deadline=None)
@example("0:0@")
@given(st.text(st.sampled_from([*"ab1e0x.:-#'\"\\ \n\t~[]{},&*!|>%@`=$", "\x85", "\u2028", "한"]), max_size=8))
def test_any_argument_is_read_back_as_it_was(word):
    printed = from_servers(shop={"command": "server", "args": [word]})
    if printed.variables:
        assert "$" in word or re.search(":.+@", word)  # The second looks like user:password@host.
    else:
        assert loaded(printed)[0].command == ["server", word.replace("${/}", "/")]


def test_variable_that_the_program_fills_in_is_left_to_it():
    entry = {"command": "mcp-remote", "args": ["--header", "Authorization:${BEARER}"], "env": {"BEARER": "Bearer abcd"}}
    [bundle] = loaded(from_servers(wiki=entry), WIKI_BEARER="abcd")
    assert (bundle.command[1:], bundle.env) == (entry["args"], entry["env"])


def test_servers_share_neither_a_prefix_nor_a_secrets_variable():
    names = ["My Wiki", "my_wiki", "위키", "검색"]
    servers = {name: {"command": "server", "env": {"TOKEN": f"token-{index}"}} for index, name in enumerate(names)}
    printed = from_servers(**servers, other={"command": "server", "env": {"A": "${env:MY_WIKI_TOKEN}"}})
    prefixes = [bundle["namePrefix"] for bundle in printed.bundles]
    assert prefixes == ["my-wiki_", "my-wiki-2_", "server_", "server-2_", "other_"]
    assert len(printed.variables) == 5


def test_server_that_cannot_be_a_bundle_is_left_out_with_its_reason():
    left_out = {
        "it is disabled": {"command": "a", "disabled": True},
        "is disabled": {"command": "a", "enabled": False},
        "not an object": None,
        "neither a command nor a url": {"type": "stdio"},
        "mcpUrl is not valid": {"type": "ws", "url": "ws://127.0.0.1:9"},
        "args is not a list": {"command": "a", "args": "-y"},
        "not text": {"command": "a", "env": {"A": {}}},
        "Move that to env": {"command": "TOKEN=hunter2 server"},
        "it is this gateway": {"command": "uvx", "args": ["bundlegate", "serve", "--stdio"]},
    }
    servers = {f"s{index}": entry for index, entry in enumerate(left_out.values())}
    printed = from_servers(**servers, good={"command": "uvx server --path 'a b'", "args": None, "alwaysAllow": []})

    assert [bundle["command"] for bundle in printed.bundles] == [["uvx", "server", "--path", "a b"]]
    for reason, line in zip(left_out, printed.notes.splitlines(), strict=True):
        assert reason in line
    assert "no server that can be used" in refusal("--from", "-", input=json.dumps({"servers": servers}))


def test_tools_that_are_switched_off_stay_off(tmp_path):
    program, *arguments = running.shop_command("mcp2")
    file = checked(from_servers(shop={"command": program, "args": arguments, "disabledTools": ["fail"]}), tmp_path)
    listed = run("tools", "--config", file).stdout
    assert "shop_quote" in listed
    assert "shop_fail" not in listed


def test_servers_are_found_in_vs_codes_settings_and_in_claude_codes_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    entry = {"command": "server"}
    here = {"mcpServers": {"b": entry, "off": entry}, "disabledMcpServers": ["off"]}
    claude = {"mcpServers": {"a": entry}, "projects": {str(tmp_path): here, "/other": {"mcpServers": {"c": entry}}}}
    for document in (claude, {"editor.tabSize": 2, "mcp": {"servers": {"a": entry, "b": entry}}}):
        printed = init("--from", "-", input=json.dumps(document))
        assert [bundle["id"] for bundle in printed.bundles] == ["a", "b"]
        assert ("project /other are left out" in printed.notes) == (document is claude)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"", "cannot be read as JSON"),
        (b'{"mcpServers": {\n"a": {"env": {"TOKEN": hunter2}}}}', "at line 2"),
        (b"[]", "no object mcpServers or servers"),
        (b'{"mcpServers": null}', "no object mcpServers or servers"),
        ('{"servers": {"위키": {}}}'.encode("cp949"), "not in UTF-8"),
        (b"bundles:\n  - id: a\n", "configuration already"),
    ],
)
def test_file_that_cannot_be_used_is_refused_without_quoting_it(text, words):
    said = refusal("--from", "-", input=text)
    assert words in said
    assert "hunter" not in said
