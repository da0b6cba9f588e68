"""A Tool Service's reply as an event stream: `progress` events, then one `result` or `error`."""

from msgspec import Struct

from bundlegate.core import jsontext
from bundlegate.core.logs import log
from bundlegate.net.events import is_event_stream
from bundlegate.net.failures import UpstreamError
from bundlegate.net.replies import Reply
from bundlegate.protocol.results import RESULT_MEDIA_TYPE
from bundlegate.schemas.contract import Model, Shape
from bundlegate.sources.interface import Call
from bundlegate_contract.tool_failure_schema import ToolFailure
from bundlegate_contract.tool_progress_schema import ToolProgress

_MAX_SMALL_EVENT = 64 * 1024
_PROGRESS = Shape(ToolProgress, "tool-progress")
_FAILURE = Shape(ToolFailure, "tool-failure")


class ReplyEvents(Struct, eq=False):
    _call: Call
    _max_depth: int
    _ending: Reply | None = None
    _has_warned: bool = False

    def take(self, name: str, data: bytes) -> bool:
        if name == "result":
            self._ending = Reply(200, {"Content-Type": RESULT_MEDIA_TYPE}, data or b" ")
        elif name == "error":
            try:
                failure = self._read(_FAILURE, data)
            except ValueError as error:
                raise UpstreamError(f"its error event is not valid: {error}") from None
            self._ending = Reply(failure.status, {}, (failure.body or "").encode())
        elif name == "progress" and (progress := self._progress(data)):
            self._call.report(progress)
        return self._ending is None

    def as_plain(self, reply: Reply) -> Reply:
        """The reply that the stream's last event stands for. Any other reply stays as it is."""
        if not self._ending and reply.status < 300 and is_event_stream(reply.headers.get("Content-Type", "")):
            raise UpstreamError("its event stream ended without a result event")
        return self._ending or reply

    def _progress(self, data: bytes) -> ToolProgress | None:
        """A faulty one is dropped, since the tool runs on and its result still counts."""
        try:
            return self._read(_PROGRESS, data)
        except ValueError as error:
            if not self._has_warned:
                self._has_warned, tool = True, self._call.tool
                facts = {"bundle": tool.bundle_id, "tool": tool.name, "requestId": self._call.request_id}
                log("warning", "progress_dropped", **facts, error=str(error))
            return None

    def _read(self, shape: Shape[Model], data: bytes) -> Model:
        if len(data) > _MAX_SMALL_EVENT:
            raise ValueError(f"it is longer than {_MAX_SMALL_EVENT} bytes")
        try:
            value = jsontext.decode(data, self._max_depth)
        except jsontext.JsonError as error:
            raise ValueError(f"it cannot be read as JSON: {error}") from None
        if problems := shape.problems(value):
            raise ValueError(problems)
        return shape.build(value)
