import base64
import json
from urllib.parse import quote

import pytest

from bundlegate.sources.secrets import Secrets
from tests.support.manifests import manifest, tool
from tests.support.service import Answer

KEY = "Zk3/9a+Qp71LmW0x=="
GSON = KEY.replace("=", "\\u003d")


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
    secrets = Secrets([("X-Api-Key", KEY)])
    assert secrets.hidden_in_text(f'"a {spelt}"') == secrets.hidden_in_error(f'"a {spelt}"') == '"a [secret]"'


@pytest.mark.parametrize("content_type", ["application/json", "application/vnd.bundlegate.result+json"])
def test_escaped_key_reaches_neither_text_nor_structured_content(lab, content_type):
    service = lab.service(manifest(tool(outputSchema={"type": "object"})))
    service.routes["/tools/echo"] = Answer(f'{{"structuredContent":{{"key":"{GSON}"}}}}', 200, content_type)
    result = json.dumps(lab.gateway(service.bundle(headers={"X-Api-Key": KEY})).call("echo"))
    assert (result.count("[secret]"), "Qp71" in result) == (2, False)


@pytest.mark.parametrize(("pair", "shown"), [("scott:p@ss 암호", "scott:[secret]"), ("sk1234:", "[secret]:")])
def test_basic_credential_is_hidden_once_decoded_too(pair, shown):
    encoded = base64.b64encode(pair.encode()).decode()
    secrets = Secrets([("Authorization", f"Basic {encoded}")])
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
    assert Secrets([(name, value)]).hidden_in_error(f"not {value}") == f"not {value}"


@pytest.mark.parametrize(
    ("name", "value"),
    [("X-Tenant-Key", KEY), *((name, "hush") for name in ("appkey", "X-AuthToken", "X_DB_PASS", "X-SecretValue"))],
)
def test_value_of_a_header_that_names_a_secret_is_hidden(name, value):
    assert Secrets([(name, value)]).hidden_in_error(f"not {value}") == "not [secret]"
