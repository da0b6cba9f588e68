"""Fuzzes what needs a session: a client's answer to a server's question, and DELETE."""

import json
from functools import partial

import schemathesis
from schemathesis import GenerationMode

from bundlegate.cli.fuzz.generation import for_each, values_of
from tests.fuzz.fuzzer import Tally
from tests.fuzz.openapi import documented_message, require, require_valid, standalone
from tests.fuzz.operations import operations
from tests.support.gateway import LEGACY, STATELESS, rpc
from tests.support.questions import new_session
from tests.support.sse import EventStream


def fuzz_sessions(gateway, requests, examples, seed):
    """The gateway's bundle is the asking server, and `requests` are those that reach it."""
    tally = Tally()
    [response] = [operation for operation in operations(LEGACY, []) if operation.name == "response"]
    delete = standalone("mcp-endpoint")["paths"]["/mcp"]["delete"] | {"security": []}
    document = {"openapi": "3.1.0", "info": standalone("mcp-endpoint")["info"], "paths": {"/mcp": {"delete": delete}}}
    deletions, ended = schemathesis.openapi.from_dict(document)["/mcp"]["DELETE"], set()
    for mode in GenerationMode:
        bodies = values_of(response.request, mode).filter(lambda body: isinstance(body, dict))
        for_each(bodies, examples, seed, partial(_answer, gateway, requests, response, tally))
    for mode in GenerationMode:
        for_each(deletions.as_strategy(mode), examples, seed, partial(_delete, gateway, delete, ended, tally))
    return tally


def _answer(gateway, requests, operation, tally, body):
    session = new_session(gateway, LEGACY) | {"Accept": "text/event-stream"}
    call, _ = rpc("tools/call", {"name": "ask"})
    with gateway.http.stream("POST", gateway.url, json=call, headers=session) as reply:
        stream = EventStream(reply)
        question = stream.message()
        require_valid(question, standalone("mcp-endpoint")["components"]["schemas"]["Question"])
        sent = body | {"id": question["id"]}
        is_valid = operation.validator.is_valid(sent)
        status = _status(gateway, "POST", session, json.dumps(sent))
        require((status == 202) == is_valid, f"{sent} got HTTP {status}")
        if not is_valid:  # the question must still be open
            sent = {"jsonrpc": "2.0", "id": question["id"], "result": {"roots": []}}
            _status(gateway, "POST", session, json.dumps(sent))
        result = stream.message()["result"]
    require(result["isError"] != ("result" in sent), f"{sent} led to {result}")
    if "result" in sent:
        passed_on = requests[-1]["params"].get("inputResponses")
        require(passed_on == {"roots": sent["result"]}, f"{sent} reached the server as {passed_on}")
    if "result" in sent or not is_valid:
        (tally.served if is_valid else tally.refused)["answer"] += 1


def _delete(gateway, operation, ended, tally, case):
    headers = {name.lower(): str(value).strip(" \t").encode("latin-1") for name, value in (case.headers or {}).items()}
    versions = operation["parameters"][0]["schema"]
    version = headers.get("mcp-protocol-version", b"").decode("latin-1") or versions["default"]
    if version == STATELESS:
        expected = 405
    elif version not in versions["enum"] or not (session := headers.get("mcp-session-id")):
        expected = 400
    else:
        expected = 404 if session in ended else 204
        ended.add(session)
    status = _status(gateway, "DELETE", headers)
    require(status == expected, f"DELETE with {headers} got HTTP {status}, not {expected}")
    (tally.served if status == 204 else tally.refused)["DELETE"] += 1
    if status == 204:
        later = _status(gateway, "POST", headers, json.dumps(rpc("ping")[0])), _status(gateway, "GET", headers)
        require(later == (404, 404), f"after DELETE with {headers}, POST and GET got {later}")


def _status(gateway, method, headers, content=None):
    with gateway.http.stream(method, gateway.url, headers=headers, content=content) as response:
        documented_message(response)
        return response.status_code
