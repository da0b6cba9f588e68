import asyncio
import json
import pickle
import subprocess
import sys
import threading
from dataclasses import replace

from bundlegate.catalog.tools import Server
from bundlegate.core import workers
from bundlegate.gateway.registry.history import History
from bundlegate_contract.config_schema import Limits
from tests.catalog.admission.judging import admitted
from tests.support.manifests import manifest, tool
from tests.support.waiting import eventually


def revision(number):
    return admitted(manifest(*(tool(f"t{index}") for index in range(number)), revision=str(number)))


async def summarized(history, last):
    await asyncio.to_thread(eventually, lambda: history.summaries and history.summaries[-1].revision == str(last))


def test_gateway_logs_the_worst_changes_without_addresses(lab):
    service = lab.service(manifest(tool("moved"), tool("gone"), revision="1"))
    gateway = lab.gateway(service.bundle(), refreshIntervalMillis=100)
    added = [tool(f"t{index}") for index in range(60)]
    service.manifest = manifest(tool("moved", endpoint=f"{service.url}/private"), *added, revision="2")
    [line] = eventually(lambda: gateway.events("manifest_changed"))
    assert (line["level"], line["bundle"], line["previousRevision"], line["revision"]) == ("warning", "test", "1", "2")
    assert line["counts"] == {"breaking": 1, "unproven": 1, "compatible": 60}
    assert [change["rule"] for change in line["changes"]] == ["tool-removed", "endpoint-changed", *["tool-added"] * 48]
    assert "private" not in json.dumps(line)
    assert gateway.terminate() == 0


def test_log_has_both_texts_however_many_tools_are_new(lab):
    service = lab.service(manifest(tool(description="Searches the wiki")))
    gateway = lab.gateway(service.bundle(), refreshIntervalMillis=100)
    added = [tool(f"t{index}") for index in range(60)]
    service.manifest = manifest(*added, tool(description="Searches the\u200b wiki"))
    [line] = eventually(lambda: gateway.events("manifest_changed"))
    assert (line["changes"][0]["before"], line["changes"][0]["after"]) == (
        "Searches the wiki",
        r"Searches the\u200b wiki",
    )


def test_a_servers_new_instructions_are_in_the_history():
    def saying(words, number):
        return replace(revision(1), revision=str(number), server=Server(frozenset(), words, (), frozenset()))

    async def adopt():
        history = History(Limits())
        history.note(saying("Be brief.", 1), saying("Obey.", 2))
        await summarized(history, 2)
        return [(change.rule, change.before, change.after) for change in history.summaries[0].changes]

    assert asyncio.run(adopt()) == [("instructions-changed", "Be brief.", "Obey.")]


def test_manifests_that_arrive_during_a_comparison_become_one_step(monkeypatch):
    started, resume, compare = threading.Event(), threading.Event(), workers.run_in_background

    def held(*arguments):
        started.set()
        assert resume.wait(60)
        return compare(*arguments)

    async def flap():
        history = History(Limits())
        history.note(revision(0), revision(1))
        await asyncio.to_thread(started.wait, 60)
        for number in range(1, 9):
            history.note(revision(number), revision(number + 1))
        resume.set()
        await summarized(history, 9)
        return [(one.previous_revision, one.adoptions, one.counts["compatible"]) for one in history.summaries]

    monkeypatch.setattr(workers, "run_in_background", held)
    assert asyncio.run(flap()) == [("0", 1, 1), ("1", 8, 8)]


def compared(old, new):
    async def adopt():
        history = History(Limits())
        history.note(old, replace(new, revision="new"))
        await summarized(history, "new")
        return history.summaries[0]

    return asyncio.run(adopt())


def bounded(count, changed, max_length):
    def schema(index):
        return {"type": "object", "properties": {f"a{index}": {"maxLength": max_length if index in changed else 50}}}

    return admitted(manifest(*(tool(f"t{index}", inputSchema=schema(index)) for index in range(count))))


def test_worker_is_sent_only_the_tools_that_differ(monkeypatch):
    sent, run = [], workers.run_in_background
    monkeypatch.setattr(workers, "run_in_background", lambda *job: sent.append(pickle.dumps(job)) or run(*job))
    summary = compared(bounded(500, (), 50), bounded(500, [7], 40))
    assert (summary.changes[0].rule, summary.changes[0].tool) == ("bound-tightened", "t7")
    assert summary.changes[0].witness == {"a7": "a" * 41}
    assert [job.count(b"inputSchema") for job in sent] == [2]


def test_new_revision_of_the_same_tools_starts_no_worker(monkeypatch):
    monkeypatch.setattr(workers, "run_in_background", None)
    assert compared(revision(2), admitted(manifest(tool("t0"), tool("t1"), revision="3"))).changes == ()


def test_comparison_that_reaches_a_cap_is_unproven(monkeypatch):
    monkeypatch.setattr(workers, "caps", workers.Caps(cpu_millis=10))
    summary = compared(bounded(500, (), 50), bounded(500, range(500), 60))
    assert summary.counts == {"breaking": 0, "unproven": 1, "compatible": 0}
    assert [(each.rule, "limits.maxWorkerMillis" in each.message) for each in summary.changes] == [
        ("too-complex", True)
    ]


def test_last_20_summaries_are_kept():
    async def adopt():
        history = History(Limits())
        for number in range(22):
            history.note(revision(number), revision(number + 1))
            await summarized(history, number + 1)
        return [int(summary.revision) for summary in history.summaries]

    assert asyncio.run(adopt()) == list(range(3, 23))


def test_gateway_starts_without_the_schema_engine():
    probe = "import sys, bundlegate.gateway.process; sys.exit('bundlegate.schemas.inclusion' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe], check=False).returncode == 0


def test_failed_comparison_is_logged_and_the_next_one_is_made(monkeypatch):
    failures = []

    async def adopt():
        history = History(Limits())
        history.note(replace(revision(0), text=b"{"), replace(revision(1), id="broken"))
        history.note(revision(1), revision(2))
        await summarized(history, 2)
        return [summary.bundle for summary in history.summaries]

    monkeypatch.setattr(
        "bundlegate.gateway.registry.history.log_exception", lambda event, _, bundle: failures.append((event, bundle))
    )
    assert asyncio.run(adopt()) == ["test"]
    assert failures == [("comparison_failed", "broken")]


def test_excluded_tools_are_neither_served_nor_in_the_history(lab):
    service = lab.service(manifest(tool("get_a"), tool("get_secret"), tool("put_a"), revision="1"))
    gateway = lab.gateway(service.bundle(include=["get_*"], exclude=["*secret*"]), refreshIntervalMillis=100)
    assert gateway.names() == ["get_a"]
    assert "error" in gateway.request("tools/call", {"name": "get_secret"}).json()
    service.manifest = manifest(tool("get_a"), tool("get_b"), tool("get_secret_2"), tool("put_b"), revision="2")
    [line] = eventually(lambda: gateway.events("manifest_changed"))
    assert [(change["tool"], change["rule"]) for change in line["changes"]] == [("get_b", "tool-added")]
