"""A small reader of event streams."""

import contextlib
import json

from tests.support.gateway import STATELESS, rpc


class EventStream:
    """Reads a streamed httpx response. A read that waits too long fails with the client's timeout."""

    def __init__(self, response):
        self.response = response
        self._lines = response.iter_lines()

    def block(self):
        """The lines of the next event or comment, or None at the end of the stream."""
        return list(iter(lambda: next(self._lines, ""), "")) or None

    def messages(self):
        """The JSON messages until the stream ends, without the comments."""
        for block in iter(self.block, None):
            if data := [line.removeprefix("data:") for line in block if line.startswith("data:")]:
                yield json.loads("\n".join(data))

    def message(self):
        """The next JSON message, or None at the end of the stream."""
        return next(self.messages(), None)


@contextlib.contextmanager
def listening(gateway, version=None, *, request_id=1, notifications=None, headers=None):
    """An open stream of list changes, in the way of `version`. Its first block is read, as `opening`."""
    params = {"notifications": {"toolsListChanged": True} if notifications is None else notifications}
    body, mirrored = rpc("subscriptions/listen", params, version=version, request_id=request_id)
    method, body = ("POST", body) if version == STATELESS else ("GET", None)
    headers = {"Accept": "application/json, text/event-stream", **mirrored, **(headers or {})}
    with gateway.http.stream(method, gateway.url, json=body, headers=headers) as response:
        assert response.headers["content-type"] == "text/event-stream", response.read()
        stream = EventStream(response)
        stream.opening = stream.message() if version == STATELESS else stream.block()
        yield stream
