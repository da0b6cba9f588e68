"""A Tool Service's reply as an event stream: `progress` events, then one `result`."""

from bundlegate import jsontext
from bundlegate.logs import log
from bundlegate.net.events import is_event_stream
from bundlegate.net.failures import UpstreamError
from bundlegate.net.replies import Reply
from bundlegate.protocol.results import RESULT_MEDIA_TYPE
from bundlegate.schemas.contract import Shape
from bundlegate.sources.seam import Call
from bundlegate_contract.tool_progress_schema import ToolProgress

_PROGRESS = Shape(ToolProgress, "tool-progress")


class ReplyEvents:
    __slots__ = ("_call", "_has_warned", "_max_depth", "_result")

    def __init__(self, call: Call, max_depth: int) -> None:
        self._call = call
        self._max_depth = max_depth
        self._result: str | None = None
        self._has_warned = False

    def take(self, name: str, data: str) -> bool:
        if name == "result":
            self._result = data
        elif name == "progress" and self._call.on_progress and (progress := self._progress(data)):
            self._call.on_progress(progress)
        return self._result is None

    def as_plain(self, reply: Reply) -> Reply:
        """The reply that the stream's result stands for. Any other reply stays as it is."""
        if self._result is not None:
            return Reply(reply.status, {"Content-Type": RESULT_MEDIA_TYPE}, self._result.encode() or b" ")
        if reply.status < 300 and is_event_stream(reply.headers.get("Content-Type", "")):
            raise UpstreamError("its event stream ended without a result event")
        return reply

    def _progress(self, data: str) -> ToolProgress | None:
        """A faulty one is dropped, since the tool runs on and its result still counts."""
        try:
            value = jsontext.decode(data.encode(), self._max_depth)
            problem = _PROGRESS.problems(value)
        except jsontext.JsonError as error:
            problem = f"it cannot be read as JSON: {error}"
        if not problem:
            return _PROGRESS.build(value)
        if not self._has_warned:
            self._has_warned, tool = True, self._call.tool
            facts = {"bundle": tool.bundle_id, "tool": tool.name, "requestId": self._call.request_id}
            log("warning", "progress_dropped", **facts, error=problem)
        return None
