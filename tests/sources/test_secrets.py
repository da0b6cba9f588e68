"""A bundle's credentials reach no caller, and nothing else in a successful reply is changed."""

import base64
import json
from urllib.parse import quote

import pytest

from bundlegate.config.credentials import credentials_of
from bundlegate.config.loading import config_of
from bundlegate.core.errors import ConfigError
from bundlegate.sources.secrets import Secrets
from tests.sources.openapi.documents import parameter, public, sent, single
from tests.support.gateway import rpc
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.streaming import progress, result, streamed

KEY = "Zk3/9a+Qp71LmW0x=="
GSON = KEY.replace("=", "\\u003d")
UUID = "3f2a9c1e-7b4d-4e8a-9c3b-5d6e7f8a9b0c"


def secrets_of(**settings):
    locator = {} if settings.keys() & {"command", "mcpUrl"} else {"openapiUrl": "http://a/doc"}
    return Secrets(credentials_of(config_of({"bundles": [{"id": "a", **locator, **settings}]}).bundles[0]))


def header(name, value, **settings):
    return secrets_of(headers={name: value}, **settings)


def in_data(secrets, text):
    return secrets.hidden_in_data(text.encode()).decode()


@pytest.mark.parametrize(
    "spelt",
    [
        KEY,
        GSON,
        GSON.replace("/", "\\/").replace("+", "\\u002B"),
        json.dumps(GSON.replace("/", "\\/"))[1:-1],
        quote(KEY),
        quote(quote(KEY, safe="")),
        KEY.replace("/", "%2f").replace("=", "%3d"),
        KEY.replace("=", "&#61;"),
    ],
)
def test_key_is_hidden_however_it_is_escaped(spelt):
    secrets = header("X-Api-Key", KEY)
    assert in_data(secrets, f'"a {spelt}"') == secrets.hidden_in_error(f'"a {spelt}"') == '"a [secret]"'


@pytest.mark.parametrize("content_type", ["application/json", "application/vnd.bundlegate.result+json"])
def test_escaped_key_reaches_neither_text_nor_structured_content(lab, content_type):
    service = lab.service(manifest(tool(outputSchema={"type": "object"})))
    service.routes["/tools/echo"] = Answer(f'{{"structuredContent":{{"key":"{GSON}"}}}}', 200, content_type)
    shown = lab.gateway(service.bundle(headers={"X-Api-Key": KEY})).call("echo")
    assert "replaced a credential" in shown["content"].pop()["text"]
    assert (json.dumps(shown).count("[secret]"), "Qp71" in json.dumps(shown)) == (2, False)


@pytest.mark.parametrize(("pair", "shown"), [("scott:p@ss 암호", "scott:[secret]"), ("sk1234:", "[secret]:")])
def test_basic_credential_is_hidden_once_decoded_too(pair, shown):
    encoded = base64.b64encode(pair.encode()).decode()
    secrets = header("Authorization", f"Basic {encoded}")
    assert secrets.hidden_in_error(f"{encoded} is {pair}") == f"[secret] is {shown}"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("X-Bypass-Cache", "always"),
        ("X-Author", "admin"),
        ("X-Tenant-Key", "seoul"),
        ("X-Auth-Type", "basic"),
        ("X-SessionMode", "sticky"),
        ("X-Auth", "True"),
        ("X-Keycloak-Realm", "staff"),
    ],
)
def test_value_of_an_ordinary_header_stays(name, value):
    assert header(name, value).hidden_in_error(f"not {value}") == f"not {value}"


@pytest.mark.parametrize(
    ("name", "value"),
    [("X-Tenant-Key", KEY), *((name, "hush") for name in ("appkey", "X-AuthToken", "X_DB_PASS", "X-SecretValue"))],
)
def test_value_of_a_header_that_names_a_secret_is_hidden(name, value):
    assert header(name, value).hidden_in_error(f"not {value}") == "not [secret]"


def fixed(name, value):
    return {"overrides": {"*": {"fixedArguments": {name: value}}}}


def program(*words, **env):
    return {"command": ["server", *words], "env": env}


@pytest.mark.parametrize(
    ("settings", "value"),
    [
        ({"headers": {"X-Auth-Email": "a@example.com"}}, "a@example.com"),
        ({"headers": {"X-Auth-User": "service-account"}}, "service-account"),
        ({"headers": {"X-Tenant-Key": UUID}}, UUID),
        ({"headers": {"X-Account-Id": UUID}}, UUID),
        ({"headers": {"X-Token-Audience": "claims-service"}}, "claims-service"),
        ({"headers": {"Cookie": "tenant=seoul-branch-01"}}, "seoul-branch-01"),
        (fixed("spaceKey", "ENGINEERING2"), "ENGINEERING2"),
        (fixed("signature", "The Support Team"), "The Support Team"),
        ({"headers": {"X-Token-Audience": UUID}}, UUID),
        ({"headers": {"X-Password": "1234567890"}}, "91234567890"),
        (fixed("key", "PLATFORM-1234"), "PLATFORM-1234"),
        (fixed("settingKey", "notifications.email"), "notifications.email"),
        (program(TOKEN_URL="https://login.example.com/token"), "https://login.example.com/token"),
        (program(GOOGLE_APPLICATION_CREDENTIALS="/etc/keys/reader.json"), "/etc/keys/reader.json"),
        (program(DATABASE_URL="postgres://postgres:postgres@db/app"), "postgres"),
        (program("--root", "/srv/data"), "/srv/data"),
        ({"headers": {"X-Api-Key": KEY}, "secrets": {"x-api-key": False}}, KEY),
    ],
)
def test_success_keeps_a_value_that_is_no_credential(settings, value):
    assert in_data(secrets_of(**settings), f'"{value}"') == f'"{value}"'


@pytest.mark.parametrize(
    "settings",
    [
        *({"headers": {name: KEY}} for name in ("X-Auth-Key", "PRIVATE-TOKEN", "X-RapidAPI-Key", "X-Auth", "apikey")),
        {"headers": {"X-Upstream": f"Bearer {KEY}"}},
        {"headers": {"Authorization": f'Token token="{KEY}"'}},
        {"headers": {"Cookie": f"lang=ko; JSESSIONID={KEY}"}},
        {"headers": {"X-Partner": KEY}, "secrets": {"X-Partner": True}},
        fixed("auth", {"password": KEY}),
        program(OPENAI_KEY=KEY),
        program(GITHUB_PAT=KEY),
        program(DATABASE_URL=f"postgres://app:{quote(KEY, safe='')}@db/app"),
        program(CONNECTION=f"Server=db;Password={KEY};"),
        program(HEADERS=json.dumps({"X-Api-Key": KEY})),
        *({"headers": {name: KEY}} for name in ("X-Api-Key-Prod", "X-Token-V2", "X-Secret-Id")),
        program(HEADERS=json.dumps({"Authorization": f"Bearer {KEY}"})),
        program(HEADERS=json.dumps({"X-Partner": KEY})) | {"secrets": {"HEADERS": True}},
        program(STORAGE=f"AccountKey={KEY};BlobEndpoint=https://a.example.com"),
        program(DATABASE=f"jdbc:sqlserver://db;user=app;password={KEY}"),
        program(REPOSITORY=f"https://{quote(KEY, safe='')}@git.example.com/a"),
        program("-c", f"server --verbose --token {KEY}"),
        program("--api-key", KEY),
        program(f"--token={KEY}"),
        program("--header", f"Authorization: Bearer {KEY}"),
        program(f"https://mcp.example.com/mcp?api_key={KEY}"),
        {"mcpUrl": f"https://mcp.example.com/mcp?key={KEY}"},
        {"mcpUrl": f"https://mcp.example.com/mcp?tavilyApiKey={quote(KEY, safe='')}"},
        {"oauth": {"tokenUrl": "https://login.example.com/token", "clientId": "a", "clientSecret": KEY}},
        {"proxy": f"http://user:{quote(KEY, safe='')}@proxy:3128"},
    ],
)
def test_credential_is_hidden_wherever_the_configuration_has_it(settings):
    assert in_data(secrets_of(**settings), f"it is {KEY}.") == "it is [secret]."


def test_key_in_the_path_of_a_secret_url_is_hidden():
    url = "https://chat.example.com/hooks/"
    assert in_data(program_secrets := secrets_of(**program(WEBHOOK_SECRET=url + UUID)), url + UUID) == url + "[secret]"
    assert in_data(program_secrets, url) == url


def test_json_stays_json_where_a_credential_is_a_number():
    assert json.loads(in_data(header("X-Password", "1234567890"), '{"pin": 1234567890}')) == {"pin": "[secret]"}


def test_document_loses_a_key_but_keeps_a_path_that_reads_like_the_password():
    operation = f"operationId: op\n      description: {KEY} is the key"
    document = f"openapi: 3.0.3\npaths:\n  /my_service/items:\n    get:\n      {operation}"
    headers = {"X-Password": "my_service", "X-Api-Key": KEY}
    assert public(document, headers=headers)["description"] == "[secret] is the key"
    assert sent(document, {}, headers=headers).url == "/my_service/items"


def test_short_secret_is_not_found_inside_a_word():
    secrets = header("X-Api-Key", "test", secrets={"X-Api-Key": True})
    assert in_data(secrets, r'"latest-1 tests \test\ntest test"') == r'"latest-1 tests \test\n[secret] [secret]"'


def test_error_stays_valid_json_where_a_secret_is_a_number_or_a_key():
    secrets = secrets_of(headers={"X-Api-Key": "12345678", "X-Token": KEY})
    hidden = secrets.hidden_in_json_error(json.dumps({KEY: [12345678, 1.10, "id 12345678"]}).encode())
    assert json.loads(hidden) == {"[secret]": ["[secret]", 1.1, "id [secret]"]}


@pytest.mark.parametrize(
    ("marks", "cause"), [({"X-Api-Kye": True}, "is no header"), ({"X-Short": True}, "under 4 characters")]
)
def test_mark_that_can_have_no_effect_stops_the_start(marks, cause):
    with pytest.raises(ConfigError, match=cause):
        secrets_of(headers={"X-Api-Key": KEY, "X-Short": "ab"}, secrets=marks)


@pytest.fixture(scope="module")
def service(module_lab):
    service = module_lab.service(manifest(tool(description=f"Send {KEY}.")))
    service.routes["/doc"] = single(parameter("spaceKey"))
    return service


@pytest.fixture(scope="module")
def gateway(module_lab, service):
    headers = {"X-Auth-Email": "a@example.com", "X-Auth-Key": KEY}
    rest = {"id": "rest", "openapiUrl": f"{service.url}/doc", "headers": headers, **fixed("spaceKey", "ENGINEERING2")}
    return module_lab.gateway(service.bundle(headers=headers), rest)


def test_success_that_quotes_no_credential_arrives_as_it_was_sent(gateway, service):
    body = '{"space":"ENGINEERING2","owner":"a@example.com"}'
    service.routes["/x?spaceKey=ENGINEERING2"] = Answer(body)
    assert gateway.call("op")["content"] == [{"type": "text", "text": body}]


@pytest.mark.parametrize(
    "answer",
    [
        Answer(f"key={KEY}".encode("utf-16"), content_type="text/plain; charset=utf-16"),
        Answer(f"key={KEY}".encode(), content_type="application/octet-stream"),
        streamed(result(f"key={KEY}")),
    ],
)
def test_credential_is_hidden_in_any_kind_of_success_which_then_says_so(gateway, service, answer):
    service.routes["/tools/echo"] = answer
    first, *_, last = gateway.call("echo")["content"]
    assert (first.get("text") or base64.b64decode(first["resource"]["blob"]).decode()) == "key=[secret]"
    assert "replaced a credential" in last["text"]


def test_credential_is_hidden_in_progress_and_in_the_list(gateway, service):
    service.routes["/tools/echo"] = streamed(progress(1, message=f"using {KEY}"), result())
    message, _ = rpc("tools/call", {"name": "echo", "_meta": {"progressToken": 1}})
    reply = gateway.http.post(gateway.url, json=message, headers={"Accept": "application/json, text/event-stream"})
    assert "using [secret]" in reply.text
    assert gateway.result("tools/list")["tools"][0]["description"] == "Send [secret]."
