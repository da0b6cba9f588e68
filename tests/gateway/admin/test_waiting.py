"""The console lists the approvals that wait and the jobs that run."""

import asyncio
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis.asyncio import Redis

from bundlegate.gateway.approvals.records import MOST_IN_ALL, Records
from bundlegate.gateway.state.in_redis import RedisDatabase
from bundlegate.gateway.state.store import Store
from tests.gateway.admin.operating import Operator
from tests.gateway.pages.office import Office
from tests.outside.servers.running import task_server
from tests.support.issuer import Issuer, bearer
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.tasks import poll, start
from tests.support.waiting import eventually

KEY = "k" * 32


@pytest.fixture
def redis(lab):
    return lab.redis()


@pytest.fixture
def office(lab, redis):
    return Office(lab, redisUrl=redis.url, state={"key": KEY})


def page_with(operator, words):
    return eventually(lambda: words in (page := operator.page("/waiting")) and page)


def test_another_replica_lists_an_approval_until_it_is_decided_and_cannot_decide_it(office):
    link, other = office.link("pay", {"amount": 500, "note": "private words"}), office.replica()
    page = page_with(other, "Waiting approvals 1")
    assert "The guard large waits for another person with the scope approve. Caller ann Expires" in page
    assert "(in 59 min)" in page
    markup = other.request("/waiting").text
    assert f'href="{office.origin}{link}"' in markup
    assert "private words" not in markup
    assert other.request(link, "POST", data={"decision": "approve"}).status_code == 404
    office.decide(office.person("bob", "approve"), link, "deny")
    page_with(other, "No call waits for an approval")


def test_full_store_is_counted_and_only_its_oldest_approvals_are_listed(office, redis):
    async def fill():
        async with Redis.from_url(redis.url) as client:
            records = Records(Store(RedisDatabase(client), [KEY]))
            [first] = [held async for held in records.all()]
            for number in range(1, MOST_IN_ALL):
                request = first.request.model_copy(update={"tool": f"t{number}", "requested_at": time.time()})
                await records.replace(first._replace(key=f"{number}.1", entry=None, request=request), request.steps)

    office.link("close")
    asyncio.run(fill())
    page = page_with(office.operator, "Waiting approvals 5,000, of which these are the oldest 100")
    assert re.findall(r"(\w+) asked", page) == ["close", *(f"t{number}" for number in range(1, 100))]


def test_store_that_hangs_is_reported_and_the_page_recovers(office, redis):
    office.link("close")
    redis.process.send_signal(signal.SIGSTOP)
    assert "They are not known now." in office.operator.page("/waiting")
    assert "No call waits for an approval" not in page_with(office.operator, "The store cannot be reached.")
    assert "Check that the store runs" in office.operator.page()
    redis.process.send_signal(signal.SIGCONT)
    page_with(office.operator, "Waiting approvals 1")


@pytest.fixture
def jobs(lab):
    service, issuer = (
        lab.service(manifest(tool("report", meta={"job": True}))),
        Issuer(lab.service(), "https://a.test/mcp"),
    )
    service.routes["/tools/report"] = Answer(b"", 202, headers={"Location": "/jobs/private-address"})
    service.routes["/jobs/private-address"] = Answer({"progress": 1, "message": "private progress"}, 202)
    return service, Operator(lab, service.bundle(), **issuer.settings()), bearer(issuer.token(sub="kim"))


def test_task_is_listed_until_it_ends_without_its_id_address_or_arguments(jobs):
    service, operator, token = jobs
    task_id = start(operator.gateway, "report", {"month": "private month"}, headers=token)
    poll(operator.gateway, task_id, headers=token)
    assert re.search(r"report Still running began .* ago\) Caller kim", page_with(operator, "Running tasks 1"))
    assert not re.search(f"private|{task_id}", operator.request("/waiting").text)
    service.routes["/jobs/private-address"] = {"sum": 7}
    assert poll(operator.gateway, task_id, headers=token)["status"] == "completed"
    page_with(operator, "No task is running.")


def test_waiting_call_is_listed_with_the_outcome_of_its_last_poll(lab, jobs):
    service, operator, token = jobs
    headers = token | {"X-Request-Id": "the-request"}
    call = lab.enter_context(ThreadPoolExecutor()).submit(operator.gateway.call, "report", headers=headers)
    try:
        assert "Caller kim Request the-request" in page_with(operator, "report Still running")
        service.routes["/jobs/private-address"] = Answer(b"", 503)
        assert "private" not in page_with(operator, "report Service unavailable")
    finally:
        service.routes["/jobs/private-address"] = {"sum": 7}
    assert not call.result()["isError"]
    assert "No call waits for a job on this replica." in operator.page("/waiting")


def test_task_that_has_asked_its_user_says_so(lab):
    operator = Operator(lab, {"id": "tasks", "mcpUrl": task_server(lab)})
    task_id = start(operator.gateway, "confirm_delete", {"filename": "a"})
    page_with(operator, "confirm_delete Still running")
    eventually(lambda: poll(operator.gateway, task_id)["status"] == "input_required")
    assert "Anonymous caller" in page_with(operator, "confirm_delete Waits for its user")
