"""Runs every example of docs/guides/python.md."""

import asyncio
import hashlib
import json

import httpx
from mcp import Client

from tests.support.gateway import text_of
from tests.support.issuer import bearer
from tests.support.keys import key_file
from tests.support.manual import blocks, shell
from tests.toolservice.assertions import Signer
from tests.toolservice.programs import DOCUMENTED_ORIGIN, bundle_at, documented_bundles, start

PAGE = "docs/guides/python.md"
STOCK, PREMIUMS, LEAVE, ORDERS = blocks(PAGE, "python")
LINES_IN_FASTMCP = 28
PROGRAM_OF_RELEASE_0_1_0 = "a84277e6bf4563f2facaddfcfd2b7e4e8285c3519ab44639dfdea97d70fa9a74"


def saved(file, text):
    file.write_text(text, encoding="utf-8")
    return file


def test_five_tools_take_no_more_lines_than_in_fastmcp():
    assert STOCK.count("@service.tool") == 5
    assert len([line for line in STOCK.splitlines() if line.strip()]) <= LINES_IN_FASTMCP


def test_five_tools_work_through_a_gateway_and_pass_check_and_diff(lab, tmp_path):
    [config, _], [steps] = blocks(PAGE, "yaml"), blocks(PAGE, "sh")
    process, origin = start(lab, saved(tmp_path / "stock.py", STOCK))
    assert httpx.URL(origin).host == "127.0.0.1"
    gateway = lab.gateway(*documented_bundles(config, origin))

    def answer(name, **arguments):
        return text_of(gateway.call(name, arguments))

    assert answer("estimate_delivery", item="mouse", ordered="2027-01-30") == '"2027-02-16"'
    assert answer("receive_goods", units={"mouse": 3, "모니터": 1}) == '{"mouse":3,"모니터":1}'
    assert answer("count_stock", item="mouse") == "3"
    assert "succeeded" in answer("discontinue", item="keyboard")
    assert answer("find_items") == '["mouse","모니터"]'
    assert "There is no such item" in answer("count_stock", item="keyboard")
    checked = shell(steps.replace(DOCUMENTED_ORIGIN, origin), tmp_path)
    assert checked.returncode == 0, checked
    process.terminate()
    assert process.wait(30) == 0


def test_models_progress_and_the_key_work_through_a_gateway(lab, tmp_path):
    _, origin = start(lab, saved(tmp_path / "premiums.py", PREMIUMS), TOOL_SERVICE_KEY="the-shared-key\n")
    assert httpx.post(f"{origin}/tools/quote", json={}, trust_env=False).status_code == 401
    gateway = lab.gateway(bundle_at(origin, "premiums") | {"headers": {"X-Api-Key": "the-shared-key"}})
    arguments = {"people": [{"name": "갑", "age": 30}, {"name": "을", "age": 1}], "rate": 0.1, "plan": "종합"}
    heard = []

    async def listen(*progress):
        heard.append(progress)

    async def use():
        async with Client(gateway.url) as client:
            return await client.call_tool("quote", arguments, progress_callback=listen)

    assert asyncio.run(use()).structured_content == {"premiums": {"갑": "6.0", "을": "0.2"}}
    assert heard == [(1, 2, "갑"), (2, 2, "을")]
    checked = shell("python premiums.py --manifest | bundlegate check - --strict", tmp_path)
    assert checked.returncode == 0, checked


def test_service_knows_its_caller_by_the_assertion(lab, tmp_path):
    signer = Signer(lab, tmp_path)
    _, origin = start(lab, saved(tmp_path / "leave.py", LEAVE.replace("http://127.0.0.1:8080/mcp", signer.url)))
    bundle = bundle_at(origin, "leave") | {"userAuth": {"assertion": {"audience": "leave", "claims": ["employee_no"]}}}

    def ask():
        return text_of(signer.operator.gateway.call("my_leave", headers=bearer(signer.callers_token)))

    signer.operator.reload(bundle)
    assert json.loads(ask()) == {"user": "ann", "employeeNo": "E-1"}
    signer.operator.reload(bundle, signingKeyFile=key_file(tmp_path, "EC"), publishedKeyFiles=[signer.key_file])
    assert json.loads(ask()) == {"user": "ann", "employeeNo": "E-1"}
    signer.operator.reload()
    for headers in ({}, *map(bearer, signer.wrong_tokens("leave"))):
        assert httpx.post(f"{origin}/tools/my_leave", json={}, headers=headers, trust_env=False).status_code == 401


def test_program_of_the_last_release_keeps_working(lab, tmp_path):
    assert hashlib.sha256(ORDERS.encode()).hexdigest() == PROGRAM_OF_RELEASE_0_1_0, "keep a copy of it for this test"
    saved(tmp_path / "manifest.json", *blocks("docs/guides/tool-service.md", "json"))
    _, origin = start(lab, saved(tmp_path / "orders.py", ORDERS))
    gateway = lab.gateway(bundle_at(origin, "orders"))
    assert json.loads(text_of(gateway.call("orders_get", {"orderNo": "A-100"})))["status"] == "shipped"
    assert "No order has that number" in text_of(gateway.call("orders_get", {"orderNo": "A-1"}))
