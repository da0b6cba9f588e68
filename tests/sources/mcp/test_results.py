"""The structuredContent of a server's result is checked and passed on, however it is written."""

import pytest

from tests.sources.mcp.raw_hosts import Client, Host, gateway_of
from tests.sources.mcp.raw_server import ANY
from tests.support.gateway import STATELESS

TOOLS = [
    {"name": "typed", "inputSchema": ANY, "outputSchema": {"type": ["object", "null"]}},
    {"name": "untyped", "inputSchema": ANY},
]


@pytest.fixture(scope="module")
def result_of(module_lab):
    host = Host(module_lab, "stateless", script={"tools": TOOLS})
    client = Client(gateway_of(module_lab, host), version=STATELESS)
    return lambda tool, text: client.reply(host, "result", tool, text=text).json()["result"]


def test_null_is_a_value_only_where_there_is_an_output_schema(result_of):
    answer = '{"content":[],"structuredContent":null}'
    assert result_of("typed", answer)["structuredContent"] is None
    assert "structuredContent" not in result_of("untyped", answer)


def test_escape_in_the_name_of_structured_content_changes_no_verdict(result_of):
    assert result_of("typed", r'{"structured\u0043ontent":{"a":1}}')["structuredContent"] == {"a": 1}
    assert "structuredContent" not in result_of("typed", r'{"isError":true,"structured\u0043ontent":5}')
