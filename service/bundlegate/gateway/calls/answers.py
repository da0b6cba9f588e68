"""Writes what a call has come to for its caller. Every result and error of every kind of source leaves through here."""

from msgspec import Raw

from bundlegate.core import jsontext
from bundlegate.core.memory import Account, OverBudgetError
from bundlegate.gateway.telemetry.failures import SUCCESSES
from bundlegate.protocol import responses
from bundlegate.protocol.errors import REFUSED, RpcError
from bundlegate.protocol.results import Completion, Relayed
from bundlegate.sources.interface import Call
from bundlegate.sources.secrets import HIDDEN
from bundlegate_contract.outcome_schema import Outcome

_SHORT_RESULT_BYTES = 64 * 1024
_SECRET_NOTE = f"The gateway has replaced a credential in this result with {HIDDEN}. Do not write that value back."
_SECRET_FLAG = "bundlegate/secretsHidden"


def encoded(
    completion: Completion | Relayed, call: Call, version: str, account: Account
) -> tuple[Outcome, bytes | RpcError]:
    answer = _answer(completion, call, version)
    if call.sent and completion.outcome not in SUCCESSES:
        answer = _without_suspected_secrets(answer, call)
    call.account.close()
    if isinstance(answer, bytes):
        try:
            # A short result is always given, since the tool has run.
            charge = account.take if len(answer) > _SHORT_RESULT_BYTES else account.add
            charge(len(answer))
        except OverBudgetError as error:
            return "over_budget", _answer(over_budget(call, error), call, version)
    return completion.outcome, answer


def over_budget(call: Call, error: OverBudgetError) -> Completion:
    return call.failure("over_budget", f"The reply could not be passed on: {error}.")


def _answer(completion: Completion | Relayed, call: Call, version: str) -> bytes | RpcError:
    is_changed = call.has_lost_a_secret and completion.outcome == "ok"
    notes = (*call.notes, _SECRET_NOTE) if is_changed else call.notes
    if isinstance(completion, Relayed):
        assert call.peer
        if isinstance(result := completion.result, RpcError):
            return result
        if call.peer.method == "tools/call" and completion.outcome != "input_required":
            result["content"] += responses.text_blocks(notes)
        elif is_changed:  # a prompt or a resource has no place for a further text
            result["_meta"] = (result.get("_meta") or {}) | {_SECRET_FLAG: True}
        return responses.relayed_result(result, call.peer.method, version)
    if call.tool.kind == "tool" or completion.outcome == "cancelled":
        return responses.call_result(completion, version, notes)
    # Only a tool's result can say that it has failed.
    return RpcError(200, REFUSED, "".join(getattr(block, "text", "") for block in completion.result.content))


def _without_suspected_secrets(answer: bytes | RpcError, call: Call) -> bytes | RpcError:
    """An error is where a service is likeliest to quote what it was sent, and nobody saves it as data."""
    if isinstance(answer, bytes):
        return call.secrets.hidden_in_json_error(answer)
    data = None if answer.data is None else Raw(call.secrets.hidden_in_json_error(jsontext.encode(answer.data)))
    return RpcError(answer.status, answer.code, call.secrets.hidden_in_error(str(answer)), data=data)
