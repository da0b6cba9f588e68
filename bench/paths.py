"""What a call costs with a JWT, TLS, progress or a slow service, beside a plain call."""

import contextlib
import http.client
from collections.abc import Iterator
from dataclasses import replace

from bench.load import Effort, Job, compare, request_for
from bench.rig import CALL, Rig, Server
from bench.servers import gateway
from tests.support.issuer import Issuer, bearer
from tests.support.service import MockService

_TOKENS = 300


def _micros_one_by_one(server: Server, tokens: list[str]) -> float:
    body, headers = request_for(server, Job())
    before = server.cpu_seconds()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        for token in tokens:
            connection.request("POST", "/mcp", body, headers | bearer(token))
            if b'"isError":false' not in (reply := connection.getresponse().read()):
                raise SystemExit(f"A call with a token failed: {reply[:300]}")
    return (server.cpu_seconds() - before) * 1e6 / len(tokens)


def path_rows(rig: Rig, effort: Effort) -> Iterator[list[str]]:
    issuer = Issuer(MockService())
    rig.callback(issuer.service.stop)
    with_jwt = replace(gateway(rig, **issuer.settings()), headers=bearer(issuer.token()))
    over_tls = gateway(rig, {"baseEndpoint": f"{rig.tls_origin}/tools", "tls": {"caFile": str(rig.authority)}})
    service = rig.upstream()
    slow = gateway(rig, {"baseEndpoint": f"{service}/slow"})
    progress = Job(params=CALL | {"_meta": {"progressToken": 1}})
    cases = {
        "a plain call": (gateway(rig), Job()),
        "with a JWT that has been seen": (with_jwt, Job()),
        "to a service over TLS": (over_tls, Job()),
        "with 10 progress events": (gateway(rig, {"baseEndpoint": f"{service}/progress"}), progress),
        "to a service that takes 50 ms, on 32 connections": (slow, Job()),
        "the same, on 256": (slow, Job(connections=256)),
    }
    for name, (server, job) in cases.items():
        yield [name, f"{compare(rig, {name: server}, job, effort)[name].cpu_micros:,.0f}"]
    tokens = [issuer.token(sub=f"user-{number}") for number in range(rig.scaled(_TOKENS))]
    yield [
        "one at a time, with one JWT",
        f"{_micros_one_by_one(with_jwt, [tokens[0]] * len(tokens)):,.0f}",
    ]
    yield ["one at a time, each with a new JWT", f"{_micros_one_by_one(with_jwt, tokens[1:]):,.0f}"]
