import re
from pathlib import Path

import pytest

from tests.gitlab.running import COMMAND
from tests.gitlab.standin import TOKEN, nodes, paged
from tests.support.gateway import GatewayProcess
from tests.support.needs import missing
from tests.support.service import Answer

P = "/projects/acme%2Fshop"
TARGET = {"id": "acme/shop", "pipeline_id": 5}
GID = "gid://gitlab/Ci::Pipeline/5"
PIPELINE = {"id": 5, "status": "failed", "ref": "main"}
NODE = {"id": GID, "status": "RUNNING", "ref": "main", "sha": "abc", "project": {"fullPath": "a/b", "webUrl": "w"}}
ROW = {"id": 5, "status": "running", "ref": "main", "sha": "abc", "project_full_path": "a/b"}
ROW["web_url"] = "w/-/pipelines/5"
JOB = {"id": "gid://gitlab/Ci::Build/88", "name": "unit", "status": "FAILED", "stage": {"name": "test"}}


@pytest.fixture(scope="module")
def service(shared_standin):
    """The service with no gateway in front."""
    env = {"GITLAB_URL": shared_standin.base, "GITLAB_TOKEN": TOKEN, "GITLAB_SERVICE_KEY": ""}
    process = GatewayProcess({}, env=env, command=COMMAND, arguments=("serve", "--port", "0"))
    try:
        process.wait_listening()
        yield process
    finally:
        process.close()


def serve_pipeline(gitlab, **fields):
    gitlab.rest[f"GET {P}/pipelines/5"] = {**PIPELINE, "detailed_status": {"icon": "x"}}
    gitlab.graph["project"] = {"pipeline": fields}


def serve_log(gitlab, log, status="failed"):
    gitlab.rest[f"GET {P}/jobs/88"] = {"id": 88, "status": status, "pipeline": PIPELINE, "runner": {"id": 1}}
    gitlab.rest[f"GET {P}/jobs/88/trace"] = log if callable(log) else Answer(log, content_type="text/plain")


def read_log(tools, **window):
    return tools.ok("get_job", id="acme/shop", job_id=88, include=["log"], **window)["log"]


def test_a_pipeline_alone_costs_one_request(gitlab, tools):
    serve_pipeline(gitlab)
    assert tools.ok("get_pipeline", **TARGET, job_status="failed") == PIPELINE
    assert len(gitlab.seen) == 1


@pytest.mark.parametrize("older", [False, True])
def test_the_jobs_facet_filters_pages_and_leaves_out_old_attempts(gitlab, tools, older):
    gitlab.older = older
    serve_pipeline(gitlab, jobs=nodes(JOB, cursor="c2"))
    result = tools.ok("get_pipeline", **TARGET, include=["jobs"], job_status="failed", first=1, after="c1")
    job = {"id": 88, "name": "unit", "status": "failed", "stage": "test", "allow_failure": False, "duration": None}
    assert result == {**PIPELINE, "jobs": [job], "page_info": {"has_next_page": True, "end_cursor": "c2"}}
    assert gitlab.arguments("pipeline") == {"id": GID}
    asked = {"jobKind": "BUILD", "retried": False, "statuses": ["FAILED"], "first": 1, "after": "c1"}
    assert gitlab.arguments("jobs") == asked


def test_a_bridge_job_names_its_downstream_pipeline_or_null(gitlab, tools):
    serve_pipeline(gitlab, jobs=nodes(JOB | {"downstreamPipeline": NODE}, JOB))
    result = tools.ok("get_pipeline", **TARGET, include=["bridge_jobs"], job_status="failed")
    assert [job["downstream_pipeline"] for job in result["bridge_jobs"]] == [ROW, None]
    assert gitlab.arguments("jobs") == {"jobKind": "BRIDGE", "retried": False, "first": 20}


def test_a_job_whose_nullable_fields_are_all_null_is_still_listed(gitlab, tools):
    serve_pipeline(gitlab, jobs=nodes({}))
    [job] = tools.ok("get_pipeline", **TARGET, include=["jobs"])["jobs"]
    assert (job["id"], job["status"], job["stage"]) == (None, None, None)


def test_downstream_pipelines_name_their_project(gitlab, tools):
    serve_pipeline(gitlab, downstream=nodes(NODE, None))
    assert tools.ok("get_pipeline", **TARGET, include=["downstream_pipelines"])["downstream_pipelines"] == [ROW]
    gitlab.graph["project"] = None
    assert "not found" in tools.error("get_pipeline", **TARGET, include=["downstream_pipelines"])


def test_list_pipelines_sorts_and_pages(gitlab, tools):
    gitlab.rest[f"GET {P}/pipelines"] = paged([{"id": n} for n in range(3)])
    order = {"order_by": "updated_at", "sort": "asc"}
    result = tools.ok("list_pipelines", id="acme/shop", **order, created_before="2026-08-01", page=2, per_page=1)
    assert result == {"pipelines": [{"id": 1}], "pagination": {"next_page": 3, "total": 3}}
    sent = {"created_before": "2026-08-01T00:00:00+00:00", "page": "2", "per_page": "1"}
    assert gitlab.sent("GET").query == order | sent


def test_get_pipeline_jobs_pages_by_number(gitlab, tools):
    gitlab.rest[f"GET {P}/pipelines/5/jobs"] = paged([{"id": n, "runner": {}} for n in range(3)])
    result = tools.ok("get_pipeline_jobs", **TARGET, page=2, per_page=2)
    assert result == {"jobs": [{"id": 2}], "pagination": {"next_page": None, "total": 3}}


def test_list_pipelines_sends_its_filters(gitlab, tools):
    gitlab.rest[f"GET {P}/pipelines"] = paged([PIPELINE])
    filters = {"ref": "main", "status": "failed", "source": "push", "created_after": "2026-08-01T09:00:00+09:00"}
    assert tools.ok("list_pipelines", id="acme/shop", **filters)["pipelines"] == [PIPELINE]
    assert gitlab.sent("GET").query == {**filters, "order_by": "id", "sort": "desc", "page": "1", "per_page": "20"}
    assert "ISO 8601" in tools.error("list_pipelines", id="acme/shop", created_before="yesterday")


def test_a_job_comes_without_its_log_unless_asked(gitlab, tools):
    serve_log(gitlab, b"log")
    assert tools.ok("get_job", id="acme/shop", job_id=88) == {"id": 88, "status": "failed", "pipeline_id": 5}
    assert len(gitlab.seen) == 1
    assert "bridge_jobs" in tools.error("get_job", id="acme/shop", job_id=89)


@pytest.mark.parametrize("limit", [1, 2, 3, 4, 5, 7, 100])
def test_log_windows_never_lose_or_garble_a_character(gitlab, tools, limit):
    text = "a빌드 실패é🙂\n끝"
    serve_log(gitlab, text.encode())
    parts, offset = [], 0
    for _ in text:
        log = read_log(tools, byte_offset=offset, byte_limit=limit)
        parts.append(log["content"])
        assert log["returned_bytes"] <= limit or len(log["content"]) == 1
        assert log["total_bytes"] == len(text.encode())
        if (offset := log.get("next_byte_offset")) is None:
            break
    assert ("".join(parts), offset) == (text, None)


@pytest.mark.parametrize(
    ("log", "status", "offset", "expected"),
    [
        ("가나".encode(), "failed", 1, ("나", 3, None)),
        ("가나".encode()[:-1], "running", 0, ("가", 0, 3)),
        ("가나".encode()[:-1], "failed", 0, ("가\ufffd", 0, None)),
        (b"a\xffb", "failed", 0, ("a\ufffdb", 0, None)),
        (b"abc", "failed", 9, ("", 3, None)),
        (b"", "pending", 0, ("", 0, 0)),
    ],
)
def test_the_edges_of_a_log(gitlab, tools, log, status, offset, expected):
    serve_log(gitlab, log, status)
    window = read_log(tools, byte_offset=offset)
    assert (window["content"], window["byte_offset"], window.get("next_byte_offset")) == expected


def test_peak_memory_does_not_follow_the_size_of_a_log(gitlab, service):
    status = Path(f"/proc/{service.process.pid}/status")
    if not status.exists():
        missing("there is no /proc")

    def peak_after(mebibytes):
        def stream(_):
            connection = gitlab.seen[-1].connection
            connection.sendall(
                b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % (mebibytes << 20)
            )
            for number in range(mebibytes):
                connection.sendall(b"%07d\n" % number * (1 << 17))

        serve_log(gitlab, stream)
        arguments = {"id": "acme/shop", "job_id": 88, "include": ["log"], "byte_offset": mebibytes << 19}
        log = service.http.post(f"{service.origin}/tools/get_job", json=arguments).json()["log"]
        assert (log["total_bytes"], log["content"]) == (mebibytes << 20, f"{mebibytes // 2:07}\n" * 64_000)
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) << 10

    before = peak_after(2)
    assert peak_after(256) - before < 32 << 20


def test_save_pipeline_runs_one_with_variables_and_inputs(gitlab, tools):
    gitlab.rest[f"POST {P}/pipeline"] = Answer(PIPELINE, 201)
    inputs = {"ratio": 0.5, "debug": False, "regions": ["kr"], "note": None}
    arguments = {"ref": "main", "variables": [{"key": "A", "value": ""}], "inputs": inputs}
    assert tools.ok("save_pipeline", project_id="acme/shop", **arguments) == {"action": "create", **PIPELINE}
    assert gitlab.sent("POST").body == arguments | {
        "variables": [{"key": "A", "value": "", "variable_type": "env_var"}]
    }


@pytest.mark.parametrize(("action", "field"), [("retry", "pipelineRetry"), ("cancel", "pipelineCancel")])
def test_retry_and_cancel_need_no_project(gitlab, tools, action, field):
    gitlab.graph[field] = {"pipeline": NODE}
    assert tools.ok("save_pipeline", pipeline_id=5, action=action) == {"action": action, **ROW}
    assert gitlab.arguments(field) == {"input": {"id": GID}}
    gitlab.graph[field] = {"errors": ["Not now"]}
    assert "Not now" in tools.error("save_pipeline", pipeline_id=5, action=action)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("manage_pipeline", TARGET), ("save_pipeline", {"project_id": "acme/shop", "pipeline_id": 5, "action": "update"})],
)
def test_both_tools_rename(gitlab, tools, tool, arguments):
    gitlab.rest[f"PUT {P}/pipelines/5/metadata"] = {"id": 5, "name": "야간"}
    assert tools.ok(tool, **arguments, name="야간") == {"action": "update", "id": 5, "name": "야간"}
    assert [(write.method, write.body) for write in gitlab.writes] == [("PUT", {"name": "야간"})]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"project_id": "7"}, "Give ref"),
        ({"project_id": "7", "ref": "main", "pipeline_id": 5}, "Give action"),
        ({"project_id": "7", "ref": "main", "action": "retry"}, "Give pipeline_id"),
        ({"project_id": "7", "ref": "main", "name": "x"}, "name only when action is update"),
        ({"pipeline_id": 5, "action": "retry", "variables": [{"key": "DRY", "value": "1"}]}, "no variables"),
        ({"pipeline_id": 5, "action": "update", "name": "x"}, "url and project_id"),
        ({"project_id": "7", "pipeline_id": 5, "action": "update", "name": ""}, "Give name"),
        ({"project_id": "7", "pipeline_id": 5, "action": "update", "name": " "}, "blank"),
    ],
)
def test_save_pipeline_does_not_guess_what_was_meant(gitlab, tools, arguments, words):
    assert words in tools.error("save_pipeline", **arguments)
    assert gitlab.seen == []


def test_a_pipeline_of_another_project_is_not_canceled(gitlab, tools):
    gitlab.graph["pipelineCancel"] = {"pipeline": NODE}
    gitlab.rest[f"GET {P}/pipelines/5"] = PIPELINE
    assert "Not found" in tools.error("save_pipeline", project_id="acme/blog", pipeline_id=5, action="cancel")
    assert gitlab.writes == []
    assert tools.ok("save_pipeline", project_id="acme/shop", pipeline_id=5, action="cancel")["id"] == 5


def test_manage_pipeline_deletes_when_there_is_no_name(gitlab, tools):
    gitlab.rest[f"DELETE {P}/pipelines/5"] = Answer(status=204)
    assert tools.ok("manage_pipeline", **TARGET) == {"action": "delete", "id": 5}
    assert [write.method for write in gitlab.writes] == ["DELETE"]


@pytest.mark.parametrize(
    "rename", [*({"name": name} for name in ("", " \t\n", "\u3000", "\x85", None)), {"new_name": "x"}]
)
def test_a_rename_without_a_usable_name_never_becomes_a_delete(gitlab, tools, service, rename):
    assert "name" in tools.error("manage_pipeline", **TARGET, **rename)
    direct = service.http.post(f"{service.origin}/tools/manage_pipeline", json=TARGET | rename)
    assert (direct.status_code, "name" in direct.text) == (400, True)
    assert gitlab.seen == []


def test_get_job_log_includes_the_log_unasked(gitlab, tools):
    gitlab.rest = {f"GET {P}/jobs/9": {"id": 9, "status": "failed"}, f"GET {P}/jobs/9/trace": Answer("Boom")}
    assert tools.ok("get_job_log", id="acme/shop", job_id=9)["log"]["content"] == "Boom"
