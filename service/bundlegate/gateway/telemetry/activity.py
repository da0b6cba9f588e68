"""Describes calls that a guard has stopped or masked, and calls that wait for a job. No record holds a value."""

from msgspec import Struct

from bundlegate.protocol.callers import Caller

MAX_NAME_LENGTH = 128


class Intervention(Struct, frozen=True, gc=False):
    """A call that a guard has blocked, or in whose answer a mask has found something."""

    at: float
    kind: str
    """Whether `name` is that of a tool, a prompt, a resource or a template."""
    name: str
    caller: str | None
    request_id: str
    guards: tuple[str, ...]
    reason: str = ""
    finds: tuple[tuple[str, int], ...] = ()
    """How much of each kind was masked."""


class RunningJob(Struct, eq=False, gc=False):
    tool: str
    caller: str | None
    since: float
    status: str = "running"
    """The outcome of the last poll."""
    request_id: str | None = None
    """A call that waits on this replica has one, and a task in the store has none."""


def subject_of(caller: Caller) -> str | None:
    """The subject, cut to a length that is safe to keep."""
    return caller.subject[:MAX_NAME_LENGTH] if caller.subject else None
