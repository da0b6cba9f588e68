"""Large values take other ways through the gateway than small ones, and must come out the same."""

import json

import pytest

from tests.support.gateway import ERAS, rpc, text_of
from tests.support.manifests import manifest, tool
from tests.support.service import Answer

ROW = {"type": "object", "properties": {"name": {"type": "string"}, "price": {"type": "number", "minimum": 0}}}
TABLE = {"type": "object", "properties": {"rows": {"type": "array", "items": ROW}}}
GOOD = '{"name":"계약 \\"😀\\"\\n","price":1.50}'


def table(rows, last=GOOD):
    return '{"rows":[' + f"{GOOD}," * rows + last + "]}"


def spelt(text):
    return json.loads(text, parse_float=str)


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.service(manifest(tool("take", inputSchema=TABLE), tool("give", outputSchema=TABLE)))


@pytest.fixture(scope="module")
def gateway(module_lab, service):
    return module_lab.gateway(service.bundle())


@pytest.fixture(scope="module")
def relay(module_lab, gateway):
    return module_lab.gateway({"id": "relayed", "mcpUrl": gateway.url})


@pytest.fixture(params=["gateway", "relay"])
def endpoint(request):
    return request.getfixturevalue(request.param)


def call(endpoint, name, arguments="{}", version=None):
    body, headers = rpc("tools/call", {"name": name, "arguments": "VALUE"}, version=version)
    text = json.dumps(body).replace('"VALUE"', arguments)
    return endpoint.http.post(endpoint.url, content=text, headers=headers | {"Content-Type": "application/json"})


@pytest.mark.parametrize("rows", [30, 3000, 60_000])
@pytest.mark.parametrize("version", ERAS)
def test_reply_keeps_its_text_and_its_digits(service, endpoint, rows, version):
    service.routes["/tools/give"] = Answer(text := table(rows))
    result = spelt(call(endpoint, "give", version=version).text)["result"]
    assert (text_of(result), result["structuredContent"]) == (text, spelt(text))


def test_null_in_a_long_reply_is_dropped_and_a_fault_is_named(service, endpoint):
    service.routes["/tools/give"] = Answer(table(6000, '{"name":null}'))
    assert spelt(call(endpoint, "give").text)["result"]["structuredContent"] == spelt(table(6000, "{}"))
    service.routes["/tools/give"] = Answer(table(6000, '{"price":-1}'))
    result = call(endpoint, "give").json()["result"]
    assert result["isError"]
    assert "rows[6000].price" in text_of(result)


def test_long_reply_that_is_not_utf_8_at_its_end_is_refused(service, gateway):
    service.routes["/tools/take"] = Answer(b'"' + b"a" * 200_000 + b'\xea"')
    assert "cannot be read as text" in text_of(call(gateway, "take").json()["result"])
    del service.routes["/tools/take"]


@pytest.mark.parametrize("rows", [30, 3000])
def test_arguments_keep_their_digits_and_only_a_checked_value_is_sent(service, endpoint, rows):
    service.seen.clear()
    assert call(endpoint, "take", table(rows, '{"price":-1e-399}')).json()["result"]["isError"]
    assert not call(endpoint, "take", table(rows, '{"price":-1,"price":2.10}')).json()["result"]["isError"]
    assert [seen.body.decode() for seen in service.calls] == [table(rows, '{"price":2.10}')]


@pytest.mark.parametrize(("last", "said"), [("1e401", "exponent"), ("[" * 200 + "]" * 200, "nested deeper")])
def test_arguments_past_a_limit_are_refused_like_any_request(gateway, last, said):
    reply = call(gateway, "take", table(3000, '{"other":' + last + "}"))
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, -32700)
    assert said in reply.json()["error"]["message"]
