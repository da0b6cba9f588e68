"""`tool_service`, with functions as people first write them."""

import json
import subprocess
import sys
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, HttpUrl

from bundlegate.toolservice import DefinitionError, tool_service
from tests.support.manifests import manifest, tool
from tests.toolservice.test_service import JSON, client_of, echo


class Order(BaseModel):
    order_no: str = Field(serialization_alias="orderNo")
    link: HttpUrl = HttpUrl("https://example.com/a")


CASES = {
    "plain": (lambda arguments: {"n": arguments["n"]}, '{"n":2.50}'),
    "in_front_of_async": (lambda arguments: echo(arguments), '{"n":2.50}'),
    "model": (lambda _: [Order(order_no="A")], '[{"orderNo":"A","link":"https://example.com/a"}]'),
    "float_times": (lambda arguments: 1.1 * arguments["n"], "2.750"),
    "chained": (lambda arguments: round(-arguments["n"] * 2 / 0.5, 1) + 0.25, "-9.75"),
    "decimal_times": (lambda arguments: Decimal("1.1") * arguments["n"] * 2.0, "5.5000"),
}


@pytest.fixture(scope="module")
def http():
    functions = {name: function for name, (function, _) in CASES.items()}
    with client_of(tool_service(manifest(*map(tool, CASES)), functions)) as client:
        yield client


@pytest.mark.parametrize("name", CASES)
def test_function_is_answered(http, name):
    reply = http.post(f"/tools/{name}", content=b'{"n":2.50}', headers=JSON)
    assert (reply.status_code, reply.text) == (200, CASES[name][1])


def test_plain_decimals_are_of_the_standard_class():
    app = tool_service(manifest(tool()), {"echo": lambda given: type(given["n"]) is Decimal}, plain_decimals=True)
    with client_of(app) as client:
        assert client.post("/tools/echo", json={"n": 0.5}).json() is True


def test_misspelt_function_stops_the_start():
    with pytest.raises(DefinitionError, match=r'"orders_get" has no function. Is "order_get" misspelt'):
        tool_service(manifest(tool("orders_get")), {"order_get": echo})
    with pytest.raises(DefinitionError, match='"echo" is not a function'):
        tool_service(manifest(tool()), {"echo": {}})


@pytest.mark.parametrize(
    ("document", "names"),
    [
        (manifest(tool(endpoint="/orders/find")), ["orders/find"]),
        (manifest(tool(endpoint="/tools/find")), ["find"]),
        (manifest(tool()) | {"endpoint": "/v2"}, ["v2/echo"]),
        (manifest(tool(endpoint="http://other.example/find")), []),
        (manifest(tool() | {"_meta": {"version": "1", "enabled": False}}), []),
        ({"tools": [3]}, ["echo"]),
    ],
)
def test_tool_with_another_address_or_none_is_no_mistake(document, names, capfd):
    tool_service(document, dict.fromkeys(names, echo))
    assert capfd.readouterr().err == ""


def test_function_of_a_withdrawn_tool_is_only_logged(capfd):
    tool_service(manifest(), {"echo": echo})
    assert json.loads(capfd.readouterr().err)["names"] == ["echo"]


def test_service_with_a_written_manifest_does_not_import_the_typed_helper():
    code = "import sys, bundlegate.toolservice; sys.exit('docstring_parser' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
