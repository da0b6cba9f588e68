"""A long job over stdio."""

import json

from tests.support.gateway import STATELESS, text_of
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.stdio import StdioGateway, configuration_file, message
from tests.support.tasks import WITH_TASKS


def test_task_is_started_polled_and_collected(lab):
    service = lab.service(manifest(tool("report", meta={"job": True})))
    service.routes["/tools/report"] = Answer(b"", 202, headers={"Location": "../jobs/1"})
    service.routes["/jobs/1"] = Answer({"progress": 1, "message": "Adding up"}, 202)
    gateway = StdioGateway(lab, configuration_file(lab, service.bundle())).greet(STATELESS)

    def result_of(method, **params):
        request = message(method, params, version=STATELESS)
        request["params"]["_meta"] |= WITH_TASKS
        gateway.send(request)
        return gateway.read()["result"]

    started = result_of("tools/call", name="report")
    assert (started["resultType"], started["status"]) == ("task", "working")
    polled = result_of("tasks/get", taskId=started["taskId"])
    assert (polled["status"], polled["statusMessage"]) == ("working", "Adding up")

    service.routes["/jobs/1"] = Answer({"sum": 7})
    collected = result_of("tasks/get", taskId=started["taskId"])
    assert (collected["status"], json.loads(text_of(collected["result"]))) == ("completed", {"sum": 7})
    assert [seen.path for seen in service.calls] == ["/tools/report", "/jobs/1", "/jobs/1"]
