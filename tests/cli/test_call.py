"""`bundlegate tools`, `bundlegate call` and `--header`."""

import json

import pytest
from click.testing import CliRunner

from bundlegate.cli.main import main
from tests.support.gateway import GatewayProcess
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.waiting import eventually

TOKEN = "a-token-that-is-long-enough-0123456789"
SCHEMA = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
EVENTS = 'event: progress\ndata: {"progress":1,"total":2,"message":"절반"}\n\n'
EVENTS += 'event: result\ndata: {"structuredContent":{"done":true}}\n\n'
ANSWERS = {
    "refuses": Answer({"message": "없음"}, status=404),
    "crashes": Answer(status=500),
    "busy": Answer(status=429),
    "slow": Answer(EVENTS, content_type="text/event-stream"),
    "shouts": Answer("\x1b[2Jhello", content_type="text/plain"),
}


def run(*arguments, **options):
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False, **options)


@pytest.fixture
def service(lab):
    service = lab.service(manifest(tool(inputSchema=SCHEMA), *map(tool, ANSWERS)))
    service.routes |= {f"/tools/{name}": answer for name, answer in ANSWERS.items()}
    service.source = service.bundle()["manifestUrl"]
    return service


def test_tools_are_listed_for_people_and_as_json(service):
    assert "echo (write)\n  - The tool echo.\n    region: string\n" in run("tools", service.source).stdout
    listed = json.loads(run("tools", service.source, "--format", "json").stdout)["tools"]
    assert [each["name"] for each in listed] == ["echo", *ANSWERS]
    assert not service.calls


def test_call_sends_once_what_was_typed(service):
    result = run("call", service.source, "echo", '{"region":"서울","n":1.10}', "-H", "X-Team: a:b")

    [call] = service.calls
    assert (call.body.decode(), call.headers["X-Team"]) == ('{"region":"서울","n":1.10}', "a:b")
    assert (result.exit_code, result.stdout, result.stderr) == (0, '{\n  "region": "서울",\n  "n": 1.10\n}\n', "")


def test_arguments_come_from_a_file_or_standard_input(service, tmp_path):
    (path := tmp_path / "a.json").write_bytes(b'\xef\xbb\xbf{\r\n"a": 1}\r\n')
    for word in (f"@{path}", "-"):
        result = run("call", service.source, "echo", word, "--format", "json", input=path.read_bytes())
        assert json.loads(result.stdout)["content"] == [{"type": "text", "text": '{"a":1}'}]


@pytest.mark.parametrize(
    ("words", "exit_code", "told", "calls"),
    [
        (["refuses"], 1, "없음", 1),
        (["ecko"], 2, "Did you mean echo?", 0),
        (["echo", "{region: 1}"], 2, "not JSON", 0),
        (["echo", "[]"], 2, "a JSON object", 0),
        (["echo", '{"region":1}'], 2, "region", 0),
        (["crashes"], 3, "HTTP 500", 1),
        (["busy"], 4, "HTTP 429", 1),
    ],
)
def test_exit_code_says_how_a_call_ended(service, words, exit_code, told, calls):
    result = run("call", service.source, *words)

    assert (result.exit_code, result.stdout, len(service.calls)) == (exit_code, "", calls)
    assert told in result.stderr


def test_progress_is_shown_apart_from_the_result(service):
    result = run("call", service.source, "slow")

    assert (result.stderr, json.loads(result.stdout)) == ("Progress: 1/2 절반\n", {"done": True})


def test_reply_cannot_steer_the_terminal(service):
    assert run("call", service.source, "shouts").stdout == "\\u001b[2Jhello\n"


def test_configuration_knows_the_caller_by_a_token(service, tmp_path):
    bundle = service.bundle(identityHeaders={"X-User": "sub"})
    config = {"auth": {"tokens": [{"subject": "ci", "token": TOKEN}]}, "bundles": [bundle]}
    (path := tmp_path / "config.json").write_text(json.dumps(config), encoding="utf-8")

    assert run("tools", "--config", path).stdout.endswith("6 tools.\n")
    assert run("tools", "--config", path, "-H", "Authorization: Bearer wrong").exit_code == 2
    assert run("call", "--config", path, "echo", "-H", f"Authorization: Bearer {TOKEN}").exit_code == 0
    assert service.calls[0].headers["X-User"] == "ci"
    service.stop()
    assert "bundle test cannot be fetched" in run("call", "--config", path, "echo").stderr


@pytest.fixture(scope="module")
def guarded(module_lab):
    auth = {"tokens": [{"subject": "ci", "token": TOKEN}]}
    return module_lab.gateway(module_lab.service(manifest(tool())).bundle(), auth=auth)


@pytest.mark.parametrize(
    "command", ["check URL", "docs URL", "import URL", "tools URL", "diff URL URL", "call URL echo"]
)
def test_header_opens_a_source_to_every_command(guarded, command):
    words = command.replace("URL", guarded.url).split()

    assert "with --header" in run(*words).stderr
    assert run(*words, "--header", "Authorization: Bearer ${T}", env={"T": TOKEN}).exit_code == 0


def test_header_of_pull_replaces_the_bundles(guarded, tmp_path):
    bundle = {"id": "far", "mcpUrl": guarded.url, "headers": {"authorization": "Bearer stale"}}
    (path := tmp_path / "config.json").write_text(json.dumps({"bundles": [bundle]}), encoding="utf-8")

    assert run("pull", "--config", path, "far").exit_code == 2
    assert '"echo"' in run("pull", "--config", path, "far", "-H", f"Authorization: Bearer {TOKEN}").stdout


def test_serve_sends_the_header(guarded, lab):
    arguments = ("serve", "--port", "0", "--mcp", guarded.url, "-H", f"Authorization: Bearer {TOKEN}")
    lab.callback((gateway := GatewayProcess({}, arguments=arguments)).close)
    gateway.wait_listening()
    eventually(gateway.ready)

    assert gateway.names() == ["echo"]


@pytest.mark.parametrize("header", ["Bearer s3cret", "A: s3cret\nB: c", "A: s3cret${UNSET_VARIABLE}", "s3cret x: y"])
def test_bad_header_is_refused_and_not_repeated(service, header):
    result = run("check", service.source, "--header", header)

    assert (result.exit_code, service.seen) == (2, [])
    assert "s3cret" not in result.output


def test_call_through_a_gateway_waits_for_a_job_for_as_long_as_it_reports_progress(lab, monkeypatch):
    monkeypatch.setattr("bundlegate.cli.targets._MCP_TIMEOUT_MILLIS", 2500)
    service = lab.service(manifest(tool("export", _meta={"version": "1", "job": True})))
    polls = iter([Answer("", 202, headers={"Retry-After": "1"})] * 4 + [Answer({"rows": 3})])
    service.routes |= {"/tools/export": Answer("", 202, headers={"Location": "/job"}), "/job": lambda _: next(polls)}
    result = run("call", lab.gateway(service.bundle(), defaultTimeoutMillis=3000).url, "export")
    assert (result.exit_code, json.loads(result.stdout)) == (0, {"rows": 3})
    assert "The job is running." in result.stderr


def test_unknown_tool_may_be_hidden_from_the_token(service):
    assert "scopes your token lacks" in run("call", service.source, "pay", "-H", f"Authorization: {TOKEN}").stderr
    assert "token" not in run("call", service.source, "pay").stderr
