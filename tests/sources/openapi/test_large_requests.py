"""Large arguments give the same request as small ones, and only copying is done on the event loop."""

import asyncio
import json

import pytest

from bundlegate.sources.openapi.requests import SlowRequestError, request_from_worker, request_of
from bundlegate.sources.openapi.styles import UnsendableError
from tests.sources.openapi.documents import STRING, STRINGS, body, document, judged, operation, parameter, record
from tests.support.gateway import text_of

LONG = "é" * 50_000
OPEN = record(text=STRING) | {"additionalProperties": True}
FILE = {"type": "string", "format": "binary"}
FORM = "application/x-www-form-urlencoded"


def items(request_body):
    parameters = parameter("id", "path"), parameter("tags", schema=STRINGS)
    paths = {"/items/{id}": operation(*parameters, requestBody=request_body), "/items/all": operation(name="all")}
    return document({path: {"post": each} for path, each in paths.items()})


def prepared(request_body, arguments):
    return judged(items(request_body)).tools[0].binding, json.dumps({"id": "7"} | arguments).encode()


SLOW = {
    "many keys": (body(OPEN), {f"k{n}": n for n in range(6000)}),
    "long parameter": (body(OPEN), {"tags": ["a"] * 10_000}),
    "other charset": (body(OPEN, "application/json; charset=utf-16"), {"text": LONG}),
    "form": (body(OPEN, FORM), {"text": LONG}),
    "text": (body(STRING, "text/plain"), {"body": LONG}),
    "file": (body(FILE, "application/pdf"), {"body": "QUJD" * 10_000}),
}


@pytest.mark.parametrize("case", SLOW)
def test_request_that_is_slow_to_write_is_written_alike_by_a_worker(case):
    binding, arguments = prepared(*SLOW[case])
    with pytest.raises(SlowRequestError):
        request_of(binding, arguments, on_loop=True)
    assert asyncio.run(request_from_worker(binding, arguments)) == request_of(binding, arguments)


def test_large_json_body_with_few_members_is_copied_on_the_loop():
    rows = [{"n": n} for n in range(20_000)]
    request = request_of(*prepared(body(OPEN), {"rows": rows, "tags": ["a"]}), on_loop=True)
    assert (request.url, json.loads(request.body)) == ("http://service/items/7?tags=a", {"rows": rows})


def test_arguments_that_are_the_whole_json_body_are_not_even_copied():
    binding = judged(document({"/x": {"post": operation(requestBody=body(OPEN))}})).tools[0].binding
    arguments = json.dumps(SLOW["many keys"][1]).encode()
    assert request_of(binding, arguments, on_loop=True).body is arguments


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"id": "all"}, "id makes this the path of another operation"),
        ({"id": ".."}, "id has . or .. as a segment"),
        ({"_method": "DELETE"}, "the form has a member with the name of another parameter"),
    ],
)
def test_worker_refuses_what_the_loop_refuses(arguments, problem):
    with pytest.raises(UnsendableError, match=problem):
        asyncio.run(request_from_worker(*prepared(body(OPEN, FORM), {"text": LONG} | arguments)))


def test_gateway_sends_a_large_upload_and_reports_a_request_that_reaches_a_cap(lab):
    service = lab.service(items(body(record(file=FILE, text=STRING), "multipart/form-data")))
    bundle = {"id": "rest", "openapiUrl": service.bundle()["manifestUrl"], "include": ["*"]}
    gateway = lab.gateway(bundle)
    gateway.call("op", {"id": "7", "file": "QUJD" * 100_000})
    assert b"ABC" * 100_000 in service.calls[-1].body
    service.manifest = items(body(OPEN, FORM))
    result = lab.gateway(bundle, limits={"maxWorkerMillis": 50}).call("op", {"id": "7", "text": "é" * 3_000_000})
    assert "limits.maxWorkerMillis" in text_of(result)
    assert len(service.calls) == 1
