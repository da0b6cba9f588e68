"""What the rest of the gateway knows of a source: it can be fetched, translated and executed."""

import math
import time
from collections.abc import Awaitable, Callable
from typing import Protocol, runtime_checkable

from msgspec import Struct

from bundlegate.catalog.admission.translation import Translation
from bundlegate.catalog.tools import Tool
from bundlegate.core.memory import Account
from bundlegate.net.asgi import Headers
from bundlegate.protocol.callers import Caller
from bundlegate.protocol.results import Completion, Relayed, failure
from bundlegate.sources.failure_reasons import FailureReason
from bundlegate.sources.fetched import Fetched as Fetched
from bundlegate.sources.fetched import FetchError as FetchError
from bundlegate.sources.peers import ClientKey, Peer
from bundlegate.sources.secrets import NO_SECRETS, Secrets
from bundlegate_contract.outcome_schema import Outcome
from bundlegate_contract.tool_progress_schema import ToolProgress


class Call(Struct, eq=False):
    """One run of a tool."""

    tool: Tool
    headers: Headers
    caller: Caller
    request_id: str
    account: Account
    """For the memory of the reply, while it is read."""
    on_progress: Callable[[ToolProgress], None] | None = None
    """None unless the caller has asked for progress."""
    arguments: bytes = b"{}"
    """A valid JSON object, encoded again from what was validated, with each number as it was spelt."""
    sent: bool = False
    done: bool = False
    peer: Peer | None = None
    """For a source that relays."""
    questions: int = 0
    """How many the caller has yet to answer. The deadline waits for them, and starts again at `answered_at`."""
    answered_at: float = -math.inf
    progressed_at: float = -math.inf
    identity: dict[str, str] | None = None
    """The bundle's identityHeaders, filled from the caller's token."""
    secrets: Secrets = NO_SECRETS
    """Set by the source before it sends the call."""
    has_lost_a_secret: bool = False
    """Whether a credential was replaced in the reply, which the result must then say."""
    notes: tuple[str, ...] = ()
    """Further text blocks for a tool's result."""
    remark: str = ""
    """What the source has noticed while it waited, which may explain a timeout."""
    cause: FailureReason | None = None
    """Set by whoever knows more of a failure than its outcome says."""

    def __repr__(self) -> str:
        return f"Call({self.tool.name})"  # its headers may hold a token

    def mark_sent(self) -> None:
        """A source calls this at the last moment at which nothing has left."""
        self.sent = True

    def mark_done(self) -> None:
        """The service has said that the call succeeded, whatever becomes of the rest of its reply."""
        self.done = True

    def report(self, progress: ToolProgress) -> None:
        """Progress extends the deadline, whether or not the caller has asked to hear of it."""
        self.progressed_at = time.monotonic()
        if self.on_progress:
            if progress.message:
                progress = progress.model_copy(update={"message": self.secrets.hidden_in_error(progress.message)})
            self.on_progress(progress)

    def without_secrets(self, reply: bytes) -> bytes:
        """Every reply passes through this before it is read, so that no later step can cut a credential in two."""
        hidden = self.secrets.hidden_in_data(reply)
        self.has_lost_a_secret |= hidden is not reply
        return hidden

    def failure(self, outcome: Outcome, problem: str) -> Completion:
        """Adds what a model must know before it tries again."""
        if self.remark and outcome == "timeout":
            problem += f" Meanwhile {self.remark}."
        if not self.sent:
            problem += " The call was not sent."
        elif self.done and outcome in ("bad_reply", "over_budget") and not self.tool.read_only:
            problem += " The tool ran, and answered with a success: do not call it again for this."
        elif not self.tool.read_only:
            problem += " The outcome is unknown: check whether the change was made before calling again."
        return failure(outcome, f"{problem} Request id: {self.request_id}")


def invalid_arguments(lines: str) -> Completion:
    return failure("invalid_arguments", f"Invalid arguments, so the tool was not called:\n{lines}")


def not_sent(call: Call, outcome: Outcome, reason: str, wait_seconds: float) -> Completion:
    what = "The tool was not called" if call.tool.kind == "tool" else "The request was not sent"
    call.cause = FailureReason(f"{what}: {reason}.")
    return failure(outcome, f"{what}: {reason}. Retry in {max(1, math.ceil(wait_seconds))} s.")


class Source(Protocol):
    noun: str
    """What messages call it, such as "Tool Service"."""

    async def fetch(self, etag: str | None) -> Fetched:
        """What the source holds now. Raises FetchError."""

    def translate(self, text: bytes) -> Translation:
        """A pure function, which runs on a thread."""

    def open(self) -> None:
        """Called on the event loop before the first call."""

    def execute(self, call: Call) -> Awaitable[Completion | Relayed]:
        """Raises UpstreamError or OverBudgetError. The deadline or the caller may cancel it."""

    async def close(self) -> None: ...


@runtime_checkable
class RelayingSource(Source, Protocol):
    """A source that keeps sessions for its callers. Each of its calls has a peer."""

    on_change: Callable[[str | None], None]
    """Told that its lists should be fetched again, and of which list the server says that it has changed."""

    def count_sessions(self) -> int: ...

    def end_sessions(self, client: ClientKey) -> None: ...

    def end_idle_sessions(self, is_over: Callable[[ClientKey], bool]) -> bool:
        """Those of such clients, with their programs. True if a busy one is left."""

    def roots_changed(self, client: ClientKey) -> None: ...

    def stream_opened(self, client: ClientKey) -> None:
        """The client can now hear what belongs to no request."""
