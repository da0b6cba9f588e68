import codecs
import json
import socket
import subprocess
import sys

import pytest

from bundlegate.config.deadlines import deadlines_of
from bundlegate.config.loading import parse_config
from bundlegate.config.yaml_text import read_yaml
from bundlegate.core.errors import ConfigError
from bundlegate.gate import Doorway
from tests.support.needs import EXAMPLES

SECRET = "hush0123"
BUNDLE = "bundles:\n- id: a\n  manifestUrl: http://127.0.0.1:1/m\n  baseEndpoint: http://127.0.0.1:1/t\n"
TOKENS = f"auth: {{tokens: [{{subject: a, token: {SECRET}}}]}}\n"
JWT = "auth:\n  jwt:\n    issuer: i\n    audience: a\n    jwksUrl: http://127.0.0.1:1/k\n"
ENVIRONMENT = {"SECRET": SECRET, "EMPTY": "", "PORT": "9000", "YES": "true", "LINE": "a\n", "NESTED": "${SECRET}"}


def parse(more="", **overrides):
    return parse_config((BUNDLE + more).encode(), ENVIRONMENT, overrides)


def serve(tmp_path, more, *options):
    (tmp_path / "config.yaml").write_text(BUNDLE + more, encoding="utf-8")
    command = [sys.executable, "-m", "bundlegate", "serve", "--config", "config.yaml", *options]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)


def test_defaults_are_the_documented_ones():
    config = parse()
    assert (config.host, config.port, config.public_path, config.auth) == ("127.0.0.1", 8080, "/mcp", None)
    assert (config.refresh_interval_millis, config.manifest_timeout_millis) == (30000, 5000)
    assert deadlines_of(config.bundles[0], config) == (10000, 30000)
    limits = config.limits
    assert (limits.max_request_bytes, limits.max_json_depth, limits.max_batch_messages) == (16 * 2**20, 128, 20)


def test_example_reads_the_same_as_windows_saves_it_and_as_json():
    text = (EXAMPLES / "config.yaml").read_bytes()
    config = parse_config(text, {})
    as_json = json.dumps(config.model_dump(by_alias=True, exclude_none=True), indent="\t").encode()
    for saved in (codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n"), text.decode().encode("utf-16"), as_json):
        assert parse_config(saved, {}) == config


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[30_000, 0b11, -0x1F, 0o17, 010, 1_0.5, 1e3, _1]", [30000, 3, -31, 15, 10, 10.5, 1000.0, "_1"]),
        ("[no, 1:30, 2026-01-01, '5', !!str 5, !!int '5', ~]", ["no", "1:30", "2026-01-01", "5", "5", 5, None]),
        ("[localhost, ::1]", ["localhost", "::1"]),
        ("[&공통.v2 {a: 1, b: 1}, {<<: *공통.v2, b: 2}]", [{"a": 1, "b": 1}, {"a": 1, "b": 2}]),
    ],
)
def test_yaml_values_have_their_usual_meaning(text, value):
    assert repr(read_yaml(text.encode())) == repr(value)


def test_value_that_a_declared_yaml_1_1_reads_differently_is_refused():
    assert read_yaml(b"%YAML 1.1\n---\nport: 10") == {"port": 10}
    with pytest.raises(ConfigError, match="remove the %YAML line"):
        read_yaml(b"%YAML 1.1\n---\nport: 010")


def test_variables_fill_text_numbers_and_booleans_once():
    config = parse(
        "  ignoreManifestEndpoints: ${YES}\n"
        "  headers: {A: 'Key ${SECRET}', B: '${PORT}', C: '${LINE}', D: '${NESTED}'}\n"
        "port: ${PORT}\n"
    )
    assert (config.port, config.bundles[0].ignore_manifest_endpoints) == (9000, True)
    assert config.bundles[0].headers == {"A": f"Key {SECRET}", "B": "9000", "C": "a", "D": "${SECRET}"}


@pytest.mark.parametrize(("text", "value"), [("True", True), ("TRUE", True), ("False", False)])
def test_boolean_variable_is_read_in_any_case(text, value):
    config = parse_config(f"{BUNDLE}  assertFormats: ${{FLAG}}".encode(), {"FLAG": text})
    assert config.bundles[0].assert_formats is value


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("$${SECRET}", "${SECRET}"),
        ("a$${b ${PORT}", "a${b 9000"),
        *((text, text) for text in ("a!$$B9", "$$WORD1")),
        *((text, text) for text in ("pa$$WORD", "pa$WORD", "$$word", "?$filter=a", "$2a$10$N9", "$Word", "5$")),
    ],
)
def test_dollar_that_is_no_variable_stays_text(written, read):
    assert parse(f"  headers: {{A: '{written}'}}").bundles[0].headers == {"A": read}


def test_scheme_is_read_in_any_case_and_other_text_keeps_its_own():
    text = (
        BUNDLE + "  proxy: http://a\n  trustedOrigins: [https://b]\nredisUrl: redis://:Pw@c\npublicUrl: https://d/E\n"
    )
    shouted = text.replace("http", "HTTP").replace("redis:", "Redis:")
    assert parse_config(shouted.encode(), {}) == parse_config(text.encode(), {})
    assert parse("  headers: {A: 'HTTP://a'}").bundles[0].headers == {"A": "HTTP://a"}


@pytest.mark.parametrize("end", ["---", "---\n# nothing\n", "...\n"])
def test_document_markers_around_the_settings_are_ignored(end):
    assert parse_config(f"---\n{BUNDLE}{end}".encode(), {}) == parse()


def test_emoji_is_read_as_json_escapes_it():
    assert parse(f"  namePrefix: {json.dumps('🙂')}").bundles[0].name_prefix == "🙂"


def test_file_in_another_encoding_is_called_that():
    with pytest.raises(ConfigError, match="not UTF-8 at position 2"):
        parse_config(f"# 설정\n{BUNDLE}".encode("cp949"), {})


def test_known_key_without_a_value_counts_as_absent():
    assert parse("  forwardHeaders:\nviews:\nport:\nredisUrl:\nlimits:\n  maxTools:\n") == parse()


def test_command_line_wins_over_the_file():
    assert parse("port: ${UNSET}\nhost: localhost", port=1, host=None).port == 1


@pytest.mark.parametrize(
    ("more", "named"),
    [
        (f"prot: {SECRET}", "prot is not a known field. Did you mean port?"),
        ("alowedHosts:", "alowedHosts is not a known field"),
        (f"  header: {SECRET}", "bundles[0].header"),
        (f"1: {SECRET}", "1"),
        ("port: ${SECRET}", "port"),
        ("port: 65536", "port"),
        ("port: .nan", "port"),
        ("port: .inf", "port"),
        ("port: true", "port"),
        ("port: 1\nport: 2", "port"),
        ("refreshIntervalMillis: 99", "refreshIntervalMillis"),
        ("publicPath: mcp", "publicPath"),
        ("publicPath: /healthz", "publicPath"),
        ("host: 0.0.0.0", "auth"),
        ('host: "\\ud800"', "line 5, column 10"),
        ("allowedHosts: [https://a.example.com]", "allowedHosts[0]"),
        ("allowedHosts: [~]", "allowedHosts[0]"),
        ("allowedOrigins: ['*']", "allowedOrigins[0]"),
        ("allowedOrigins: ['http://a:99999']", "allowedOrigins"),
        ("redisUrl: ${UNSET}", "redisUrl reads the environment variable UNSET"),
        ("redisUrl: ${EMPTY}", "redisUrl reads the environment variable EMPTY"),
        (f"redisUrl: ${{URL:-{SECRET}}}", "redisUrl"),
        (f"redisUrl: http://:{SECRET}@a", "redisUrl"),
        (f"redisUrl: redis://:{SECRET}/x@a", "redisUrl"),
        *((f"redisUrl: 'redis://:{text}{SECRET}@a'", "in its password") for text in ("p@s#", "12/", "p@s?", "p#")),
        ("redisUrl: redis+cluster://a?ssl=true", "start the URL with rediss"),
        ("redisUrl: redis://a:1,b:1", "redis+sentinel:// or redis+cluster://"),
        ("redisUrl: redis://a/mymaster", "a database's number"),
        ("redisUrl: redis+sentinel://a,b", "the monitored name"),
        ("redisUrl: redis+cluster://a,b/1", "one database"),
        ("redisUrl: redis+cluster://a,b:x", "a host or a port"),
        (f"auth: {SECRET}", "auth"),
        ("auth: {tokens: []}", "auth.tokens"),
        ("auth: {tokens: [{subject: a, token: }]}", "auth.tokens[0].token"),
        (f"auth: {{tokens: [{SECRET}]}}", "auth.tokens[0]"),
        (f"auth: {{tokens: [{{subject: a, token: {SECRET} x}}]}}", "auth.tokens[0].token"),
        (f"auth: {{tokens: [{{subject: a, token:{SECRET}}}]}}", "auth.tokens[0]"),
        (f"auth: {{tokens: [{{subject: a, token: x,{SECRET}}}]}}", "auth.tokens[0]"),
        (f"auth: {{tokens: [{{subject: a, token: {SECRET}}}, {{subject: b, token: {SECRET}}}]}}", "tokens[1].token"),
        (f"  headers: {{X-Key:{SECRET}}}", "bundles[0].headers"),
        (f"  headers: {{X-Key: a,{SECRET}}}", "bundles[0].headers"),
        (f"  headers: {{Host: {SECRET}}}", "bundles[0].headers.Host"),
        (f'  headers: {{X-Key: "{SECRET}\\n"}}', "bundles[0].headers.X-Key"),
        ("  headers: {X-Key: }", "bundles[0].headers has a key without a value"),
        ("  headers: {1: }", "bundles[0].headers has a key without a value"),
        ("  forwardHeaders: [authorization]\nauth: {tokens: [{subject: a, token: b}]}", "forwardHeaders"),
        (BUNDLE.removeprefix("bundles:\n"), "bundles[1].id"),
        (f"- {{id: b, manifestUrl: 'http://u:{SECRET}@a', baseEndpoint: 'http://a'}}", "bundles[1].manifestUrl"),
        (JWT, "auth.jwt needs publicUrl"),
        (JWT + "    tls: {caFile: a}\npublicUrl: https://a", "auth.jwt.tls"),
        (JWT.replace(":1/", ":99999/") + "publicUrl: https://a", "auth.jwt.jwksUrl"),
        (JWT.replace("audience: a", "audience:"), "auth.jwt.audience"),
        ("auth: {}", "auth"),
        ("auth: {jwt: }", "auth"),
        ("auth: {tokens: [{subject: a, token: b, scopes: [read write]}]}", "auth.tokens[0].scopes[0]"),
        ("publicUrl: https://a:99999", "publicUrl"),
        (f"publicUrl: https://u:{SECRET}@a", "publicUrl"),
        ("access: [{tools: [a], scopes: [b]}]", "access needs auth"),
        ("auth: none\naccess: [{tools: [a], scopes: [b]}]", "access needs auth"),
        (TOKENS + "access: [{tools: [a]}]", "access[0].scopes"),
        (TOKENS + "access: [{tools: ['a, b'], scopes: [b]}]", "access[0].tools[0]"),
        ("views: [{path: /a}, {path: /a/}]", "views[1].path is the same as views[0].path"),
        ("views: [{path: /a}, {path: /mcp/}]", "views[1].path is the same as publicPath"),
        ("views: [{path: /.well-known/a}]", "views[0].path"),
        ("views: [{path: /a, include: []}]", "views[0].include"),
        (JWT + "publicUrl: https://a/tools\nviews: [{path: /tools}]", "views[0].path"),
        ("  identityHeaders: {X-User: sub}", "bundles[0].identityHeaders needs auth"),
        ("  identityHeaders: {X-User: }\n" + TOKENS, "bundles[0].identityHeaders"),
        ("  identityHeaders: {X-User: sub, x-user: name}\n" + TOKENS, "bundles[0].identityHeaders"),
        ("  identityHeaders: {X-User: sub}\n  forwardHeaders: [x-user]\n" + TOKENS, "bundles[0].identityHeaders"),
        ("  identityHeaders: {X-User: sub}\n  forwardHeaders: [X_User]\n" + TOKENS, "bundles[0].identityHeaders"),
        ("  identityHeaders: {X-User: sub}\n  headers: {X-USER: a}\n" + TOKENS, "bundles[0].identityHeaders"),
        ("  tls: {caFile: a}", "bundles[0].tls has no effect"),
        ("  tls: {keyFile: a}", "bundles[0].tls"),
        ("admin: {host: 0.0.0.0}", "admin.token is required"),
        ("admin: {port: 8080}", "admin.port"),
        (TOKENS + f"admin: {{token: {SECRET}}}", "admin.token is also in auth.tokens"),
        (f'redisUrl: "{SECRET}', "line 5"),
        (f"redisUrl: *{SECRET}", "line 5, column 11: an alias names no anchor"),
        ("views: [{path: /a, include: [*]}]", "a value that starts with * needs quotes"),
        (f"redisUrl: !{SECRET} a", "tags are not read"),
        ("limits:\n\tmaxTools: 1", "line 6, column 1: a tab"),
        ('  tls: {caFile: "C:\\certs"}', "use single quotes"),
        ("limits:\u00a0\n  maxTools: 1", "line 5 has a no-break space"),
        ("// a note\nport: 1", "line 5 has a // comment"),
        ("```", "Markdown fence"),
        ("---\nport: 1", "2 YAML documents"),
        ("port: \x01", "control character"),
        ("port: 1\nport: 2", 'line 6, column 1: found duplicate key "port"'),
        ('"\\ud800": 1', "half a character"),
        *((f"  headers: {{A: '{text}'}}", "headers.A has $NAME") for text in ("$KEY", "Bearer $SECRET", "$(KEY)")),
        (f"  headers: {{A: '${{{SECRET}'}}", "Write $${ for the text"),
        ("  headers: {X-Key: a, x-key: b}", "both X-Key and x-key"),
        ("  headers: {X-Version: 2}", "Put it in quotes"),
        ("  maxConcurrentCalls: 1e30", "bundles[0].maxConcurrentCalls is a number that is too large"),
        (f"limits: {{maxTools: {10**30}}}", "limits.maxTools is a number that is too large"),
        ("  assertFormats: yes", "Write true or false: yes, no"),
        ("  assertFormats: ${PORT}", "It reads the environment variable PORT"),
        ("maxTimeoutMillis: 30s", "without quotes or a unit"),
        ("auth: {impliedScopes: {a: [b]}}", "auth needs tokens or jwt"),
        (f"redisUrl: !!bool {SECRET}", "YAML"),
    ],
)
def test_bad_setting_is_named_and_its_value_is_not(more, named):
    with pytest.raises(ConfigError) as refusal:
        parse(more)
    assert named in str(refusal.value)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("text", [b"", b"[]", b"{}", b"bundles: []"])
def test_file_without_bundles_is_refused(text):
    with pytest.raises(ConfigError, match="bundles"):
        parse_config(text, {})


def test_auth_none_allows_any_address_and_then_any_host_name():
    config = parse("auth: none", host="0.0.0.0")
    assert Doorway(config.host).check({b"host": b"mcp.example.com"}) == []


@pytest.mark.parametrize(
    ("more", "key"),
    [(f"prot: {SECRET}", "prot"), (f"redisUrl: redis://:{SECRET}@127.0.0.1:1?socket_timeout=soon", "redisUrl")],
)
def test_bad_config_stops_the_start_with_exit_code_2(tmp_path, more, key):
    done = serve(tmp_path, more, "--port", "0")
    assert done.returncode == 2
    assert key in done.stderr
    assert SECRET not in done.stderr + done.stdout


def test_taken_port_stops_the_start_with_exit_code_2(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = serve(tmp_path, "", "--port", str(port))
    assert done.returncode == 2
    assert f"port {port}" in done.stderr
