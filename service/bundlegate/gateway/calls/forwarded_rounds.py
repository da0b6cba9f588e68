"""The messages with which a replica hands a round to the one on which its call waits, and gets the result back."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from bundlegate.catalog.guards.report import GuardReport
from bundlegate.core import jsontext
from bundlegate.protocol.errors import RpcError
from bundlegate.protocol.results import Result
from bundlegate.sources.failure_reasons import FailureReason
from bundlegate.sources.interface import Call


class Round(Struct):
    owner: Raw
    responses: dict[str, Raw]


class _Ending(Struct):
    outcome: Any
    content: bytes | None
    structured: bytes | None
    members: bytes
    meta: bytes
    task: bytes
    links: tuple[tuple[str, str], ...]
    error: bytes | None
    sent: bool
    cause: FailureReason | None
    guards: bytes


def packed(result: Result, call: Call) -> bytes:
    content, error = None if result.content is None else b"".join(result.content), None
    if failure := result.error:
        error = jsontext.encode([failure.status, failure.code, str(failure), failure.data])
    parts = content, result.structured, result.members, result.meta, result.task, result.links, error
    guards = jsontext.encode(call.guard_report)
    return msgspec.msgpack.encode(_Ending(result.outcome, *parts, call.sent, call.cause, guards))


def unpacked(text: bytes, call: Call) -> Result:
    """It also gives `call` what its audit line needs."""
    ending = msgspec.msgpack.decode(text, type=_Ending)
    call.sent, call.cause = ending.sent, ending.cause
    call.guard_report = msgspec.json.decode(ending.guards, type=GuardReport | None)
    content = None if ending.content is None else [ending.content] if ending.content else []
    result = Result(ending.outcome, content, ending.structured, ending.members, ending.meta, links=ending.links)
    result.task = ending.task
    if ending.error:
        failure: list[Any] = jsontext.verbatim(ending.error)
        result.error = RpcError(*failure[:3], data=failure[3])
    return result
