"""Answers tasks/get, tasks/update and tasks/cancel. Each goes through the pipeline as a call of the task's tool."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from bundlegate.catalog.snapshot import Catalog
from bundlegate.core import jsontext
from bundlegate.gateway.calls.control import CallControl
from bundlegate.gateway.endpoint.calling import Calling, Exchange
from bundlegate.gateway.jobs.records import Task, TaskRecords
from bundlegate.gateway.state.store import StoreError
from bundlegate.net.asgi import Pieces
from bundlegate.protocol import meta_keys
from bundlegate.protocol.capabilities import TASKS, capabilities_of, flags_of, not_declared
from bundlegate.protocol.errors import MISSING_CAPABILITY, REFUSED, RpcError
from bundlegate.protocol.jobs import GET, UNKNOWN_TASK, JobRequest
from bundlegate.protocol.requests import Request
from bundlegate.protocol.results import Result, inside

_PASSING = ("timeout", "unreachable", "unavailable", "overloaded", "circuit_open", "no_token")
"""A client that got an error for these would give up a job that is still running."""


async def answer(
    request: Request, exchange: Exchange, calling: Calling, catalog: Callable[[], Awaitable[Catalog]]
) -> Pieces:
    """Gives the JSON of the result. Raises RpcError."""
    params, path = request.params, exchange.resource.path
    if not flags_of(params["_meta"][meta_keys.CAPABILITIES]) & TASKS:
        data = {"requiredCapabilities": capabilities_of(TASKS)}
        raise RpcError(400, MISSING_CAPABILITY, f"There are no tasks, because {not_declared(TASKS)}.", data=data)
    if (store := calling.pipeline.store_of_tasks()) is None:
        raise RpcError(*UNKNOWN_TASK)
    records = TaskRecords(store)
    try:
        task = await records.find(exchange.caller, path, params["taskId"])
    except StoreError as error:
        problem = f"The task is in the gateway's store, which {error}. Retry in 1 s."
        raise RpcError(503, REFUSED, problem, headers=[(b"retry-after", b"1")]) from None
    served = await catalog()
    placed = served.tools.get(task.record.tool) if task else None
    if task and calling.pipeline.has_bundle(id_ := task.record.bundle) and all(it.id != id_ for it in served.bundles):
        problem = "The job's state is not known now, because its service has not delivered its list of tools."
        if request.method != GET or task.record.ended_at:
            raise RpcError(503, REFUSED, problem, headers=[(b"retry-after", b"2")])
        return _described(task, "working", request, statusMessage=problem)
    if not (task and placed and placed.tool.bundle_id == task.record.bundle and path in placed.placement.paths):
        raise RpcError(*UNKNOWN_TASK)
    if task.record.arguments is None and placed.placement.guards:
        raise RpcError(200, REFUSED, "The task's tool has guards now, and its arguments were too long to be kept.")
    job = JobRequest(task.record.handle, request.method, params.get("inputResponses"))
    call = replace(request, method="tools/call", params={"name": placed.tool.name, "_meta": params["_meta"]}, job=job)
    call.arguments, call.select = (task.record.arguments or "{}").encode(), task.record.select
    try:
        outcome, pieces = await calling.pipeline.call(placed, call, exchange, CallControl())
    except RpcError as error:
        if not job.has_ended:
            raise
        failure = {"code": error.code, "message": str(error)} | ({} if error.data is None else {"data": error.data})
        return _described(await _ended(records, task), "failed", request, statusMessage=str(error), error=failure)
    if job.has_ended:
        opening = inside((await _ended(records, task)).fields("completed", None))
        return [b"{", opening, b',"result":', *pieces, b",", *Result("ok").pieces(request.version)[1:]]
    if outcome == "running" and request.method != GET:
        return Result("ok").pieces(request.version)
    if outcome == "running" and (latest := job.latest):
        if latest.status == "cancelled":
            task = await _ended(records, task)
        else:
            with contextlib.suppress(StoreError):  # The console then only shows an older status.
                await records.note_status(task, latest)
        return [b"{", inside(task.fields(latest.status, latest)), b",", *pieces[1:]]
    blocks = jsontext.verbatim(b"".join(pieces)).get("content", ())
    problem = "\n".join(block.get("text", "") for block in blocks)
    if request.method == GET and outcome in _PASSING and not task.record.ended_at:
        return _described(task, "working", request, statusMessage=f"The job's state is not known now. {problem}")
    raise RpcError(200, REFUSED, problem)


async def _ended(records: TaskRecords, task: Task) -> Task:
    with contextlib.suppress(StoreError):  # It then only stays for longer.
        return await records.ended(task)
    return task


def _described(task: Task, status: str, request: Request, **more: Any) -> Pieces:
    return Result("ok", members=inside(task.fields(status, None) | more)).pieces(request.version)
