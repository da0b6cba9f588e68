"""The console ranks tools by the tokens of their definitions and results."""

import re

from bundlegate.gateway.admin.formatting import byte_size
from tests.gateway.admin.operating import Operator
from tests.support.manifests import manifest, tool


def names(operator, section):
    markup = operator.request("/tokens").text.partition(f'id="{section}"')[2].partition("<h2>")[0]
    return re.findall(r'<code class="name">(.*?)<', markup)


def test_definitions_are_ranked_by_tokens_and_their_optional_arguments_are_named(lab):
    properties = {"id": {"description": "x" * 900}, "sort": {}, "filter": {"description": "x" * 300}}
    english = tool("english", inputSchema={"type": "object", "required": ["id"], "properties": properties})
    tools = [*(tool(f"small.{number}") for number in range(30)), english, tool("korean", description="보험" * 150)]
    operator = Operator(lab, lab.service(manifest(*tools)).bundle())
    ranked, page = names(operator, "definitions"), operator.page("/tokens")
    assert (ranked[:2], len(ranked)) == (["korean", "english"], 20)
    assert "Its largest optional arguments: filter, sort" in page
    assert "The whole list has 32 tools" in page
    assert "Tokens are estimated from bytes" in page


def test_results_are_measured_as_the_caller_got_them(lab):
    service = lab.service(manifest(tool("english"), tool("korean"), tool("unused")))
    operator = Operator(lab, service.bundle(), resultBytes=8000)
    replies = [
        operator.gateway.request("tools/call", {"name": "english", "arguments": {"rows": ["word " * 9] * count}})
        for count in (40, 2000)
    ]
    operator.gateway.call("korean", {"text": "보험" * 1000})
    small, cut = (len(reply.content.partition(b'"result":')[2]) - 1 for reply in replies)
    assert cut < 9000
    row = re.search(r"english 2 \S+ (\S+ KB) (\S+) (\S+ KB) \S+ (\S+ KB)", page := operator.page("/tokens"))
    assert (row[1], row[3], row[4]) == (byte_size((small + cut) / 2), byte_size(cut), byte_size(small + cut))
    assert int(row[2].replace(",", "")) == round(cut / 3, -2)
    assert names(operator, "results") == ["korean", "english"]
    assert "cut at 8.0 KB on /mcp" in page
