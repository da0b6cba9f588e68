import json
import subprocess
import sys
import threading

import pytest

from bundlegate.catalog.search.embeddings import BATCH_TEXTS
from tests.catalog.search.asking import VIEW, names
from tests.support.embedding_models import embeddings_route
from tests.support.manifests import manifest, tool
from tests.support.reloading import Reloading
from tests.support.service import Answer
from tests.support.waiting import eventually

PATH = "/v1/embeddings"
CAR = tool("car", description="Rents a vehicle.")
FILLERS = [tool(f"filler{number}") for number in range(BATCH_TEXTS + 5)]
WORKING = embeddings_route(lambda texts: [[1, 0] if "vehicle" in t or "automobile" in t else [0, 1] for t in texts])


class Hybrid(Reloading):
    """Only its endpoint knows that an automobile is a vehicle."""

    def __init__(self, lab, route=WORKING, tools=(CAR, *FILLERS)):
        self.service, self.endpoint = lab.service(manifest(*tools, tool("secret"))), lab.service()
        self.endpoint.routes[PATH] = route
        self.settings = {"url": self.endpoint.url + PATH, "model": "m", "headers": {"Authorization": "Bearer key"}}
        self.view = VIEW | {"exclude": ["secret"]}
        super().__init__(lab, self.service.bundle(), views=[self.view], embeddings=self.settings)

    def state(self):
        return self.status()["search"]["embeddings"][0]

    def wait_until_hybrid(self):
        eventually(lambda: names(self.gateway, "automobile")[:1] == ["car"])

    def sent(self):
        """The batches of tools since the last look."""
        batches = [json.loads(seen.body)["input"] for seen in self.endpoint.calls]
        self.endpoint.seen.clear()
        return [batch for batch in batches if batch != ["automobile"]]


@pytest.fixture(scope="module")
def hybrid(module_lab):
    return Hybrid(module_lab)


def test_tools_are_embedded_in_batches_and_again_only_when_their_text_changes(lab):
    hybrid = Hybrid(lab)
    hybrid.wait_until_hybrid()
    seen = hybrid.endpoint.calls[0]
    assert (seen.headers["Authorization"], json.loads(seen.body)["model"]) == ("Bearer key", "m")
    assert [len(batch) for batch in hybrid.sent()] == [BATCH_TEXTS, 6]
    hybrid.service.manifest = manifest(tool("new"), *FILLERS[1:], CAR | {"_meta": {"version": "2"}}, tool("secret"))
    hybrid.refresh()
    hybrid.wait_until_hybrid()
    assert hybrid.sent() == [["new: The tool new."]]

    hybrid.reload(embeddings=hybrid.settings | {"headers": {"Authorization": "Bearer other"}})
    hybrid.wait_until_hybrid()
    assert (hybrid.endpoint.calls[-1].headers["Authorization"], hybrid.sent()) == ("Bearer other", [])
    hybrid.reload(views=[hybrid.view | {"embeddings": hybrid.settings | {"model": "another"}}])
    hybrid.wait_until_hybrid()
    assert sum(map(len, hybrid.sent())) == 38
    assert hybrid.state() == {"key": "views[0].embeddings", "embedded": 38, "pending": 0, "failures": 0, "error": None}
    hybrid.reload(embeddings=None)
    assert (names(hybrid.gateway, "automobile"), hybrid.endpoint.calls) == ([], [])


@pytest.mark.parametrize(
    ("route", "error"),
    [
        (Answer("Bearer key is wrong", status=401), "HTTP 401"),
        (Answer(status=500), "HTTP 500"),
        (Answer("<html>"), "not JSON"),
        ({"data": []}, "one vector for each"),
        ({"data": [{"embedding": [0, 0]}]}, "zero"),
        ({"data": [{"embedding": [1e300, 1e300]}]}, "out of range"),
        ({"data": [{"embedding": [1, 2, 3]}]}, "3 dimensions"),
        (lambda _: None, "dropped"),
        (lambda _: threading.Event().wait(3) or None, "within 1000 ms"),
    ],
)
def test_failing_endpoint_is_left_alone_and_reported_until_it_recovers(hybrid, route, error):
    gateway = hybrid.gateway
    hybrid.wait_until_hybrid()
    before, logged = hybrid.metrics(), len(gateway.events("embeddings_failing"))
    hybrid.endpoint.routes[PATH] = route
    assert [names(gateway, query) for query in ("renting", "rents")] == [["car"], ["car"]]
    assert [b"rents" in seen.body for seen in hybrid.endpoint.calls[-2:]] == [False, False]
    assert error in eventually(lambda: gateway.events("embeddings_failing")[logged:])[0]["error"]
    metrics = hybrid.metrics()
    assert metrics["embeddings_failing", "embeddings"] == 1
    assert metrics["searches_total", "fallback"] == before["searches_total", "fallback"] + 2
    assert hybrid.state()["error"]
    assert (None, "embeddings-failing") in hybrid.attention()
    assert "Bearer key" not in gateway.output
    hybrid.endpoint.routes[PATH] = WORKING
    hybrid.wait_until_hybrid()
    assert hybrid.state()["error"] is None


def test_name_of_a_tool_described_in_korean_is_also_embedded_alone(lab):
    route = embeddings_route(lambda texts: [[1, 0] if text in ("car", "automobile") else [0, 1] for text in texts])
    hybrid = Hybrid(lab, route, [tool("plain"), tool("car", description="차를 빌립니다.")])
    hybrid.wait_until_hybrid()
    assert hybrid.sent() == [["plain: The tool plain.", "car: 차를 빌립니다."], ["car"]]


def test_query_that_the_endpoint_refuses_costs_no_other_query_its_ranking(hybrid):
    hybrid.wait_until_hybrid()
    failures = hybrid.state()["failures"]
    hybrid.endpoint.routes[PATH] = lambda seen: Answer(status=400) if b"odd" in seen.body else WORKING(seen)
    assert [names(hybrid.gateway, query)[:1] for query in ("odd renting", "automobile")] == [["car"], ["car"]]
    assert hybrid.state()["failures"] == failures
    hybrid.endpoint.routes[PATH] = WORKING


def test_endpoint_that_takes_little_gets_smaller_batches_and_shorter_texts(lab):
    def choosy(seen):
        texts = json.loads(seen.body)["input"]
        if len(texts) > 8:
            return Answer(status=413)
        return Answer(status=500) if max(map(len, texts)) > 300 else WORKING(seen)

    hybrid = Hybrid(lab, choosy, [*FILLERS, tool("car", description="Rents a vehicle. " * 100)])
    hybrid.wait_until_hybrid()
    assert hybrid.state()["failures"] == 0


def test_command_ranks_by_meaning_and_says_when_it_cannot(hybrid):
    command = [sys.executable, "-m", "bundlegate", "tools", "--config", hybrid.file, "--format", "json", "--search"]

    def run(query):
        done = subprocess.run([*command, query], capture_output=True, text=True, check=True)
        return json.loads(done.stdout)["tools"][0]["name"], "by words alone" in done.stderr

    assert run("automobile") == ("car", False)
    hybrid.endpoint.routes[PATH] = Answer(status=500)
    assert run("renting") == ("car", True)
    hybrid.endpoint.routes[PATH] = WORKING
