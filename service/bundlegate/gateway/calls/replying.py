"""Makes a call's result ready for its caller: with the gateway's notes, without secrets, and charged to the budget."""

import contextlib

from msgspec import Raw

from bundlegate.core import jsontext, workers
from bundlegate.core.memory import Account
from bundlegate.net.asgi import Pieces
from bundlegate.protocol.errors import RpcError
from bundlegate.protocol.results import Result, joined
from bundlegate.sources.interface import Call
from bundlegate.sources.secrets import HIDDEN

_SHORT_RESULT_BYTES = 64 * 1024
_SECRET_NOTE = f"The gateway has replaced a credential in this result with {HIDDEN}. Do not write that value back."
_SECRET_FLAG = b'"bundlegate/secretsHidden":true'


def add_notes(call: Call, result: Result) -> None:
    for note in call.notes:
        result.add_text(note)
    if call.has_lost_a_secret and result.outcome == "ok":
        result.add_text(_SECRET_NOTE)
        if result.content is None:  # a prompt or a resource has no place for a further text
            result.meta = joined(result.meta, _SECRET_FLAG)


def written(call: Call, result: Result, account: Account) -> tuple[Pieces, int]:
    """The result's JSON and its size, which is charged to `account` until it is sent. Raises OverBudgetError."""
    pieces = result.pieces(call.request.version)
    if (size := sum(map(len, pieces))) > _SHORT_RESULT_BYTES:
        account.take(size)
    else:  # the tool has run, so a short result is given even if the budget is used up
        account.add(size)
    return pieces, size


async def failure_without_secrets(call: Call, result: Result) -> Result:
    """A reply has lost its credentials as it was read. A failure also loses the values that merely might be some.

    This comes before a result is cut or handed to another replica, which does not know the call's secrets.
    """
    if error := result.error:
        data = None
        if error.data is not None:
            with contextlib.suppress(workers.CapReachedError):  # the error is then given without its data
                data = Raw(await _hidden(call, jsontext.encode(error.data)))
        result.error = RpcError(error.status, error.code, call.secrets.hidden_in_error(str(error)), data=data)
    try:
        if result.content:
            result.content = [(await _hidden(call, b"".join((b"[", *result.content, b"]"))))[1:-1]]
        result.structured = result.structured and await _hidden(call, result.structured)
        result.members = (await _hidden(call, b"{%b}" % result.members))[1:-1]
        result.meta = (await _hidden(call, b"{%b}" % result.meta))[1:-1]
    except workers.CapReachedError as error:
        return call.failure(result.outcome, f"The tool failed, and its error {error}.")
    return result


async def _hidden(call: Call, text: bytes) -> bytes:
    if not call.secrets.may_be_in(text):
        return text
    return await workers.run_by_size(call.secrets.hidden_in_json_error, text, size=len(text))
