"""Responders for a MockService that answer with an event stream."""

import json

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"


def event(name, data):
    return f"event: {name}\ndata: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


def progress(number, **more):
    return event("progress", {"progress": number, **more})


def result(text="done", **more):
    return event("result", {"content": [{"type": "text", "text": text}], **more})


def streamed(*steps):
    """A step is bytes to send, or a function of the Seen to wait for."""

    def respond(seen):
        seen.connection.sendall(HEAD)
        for step in steps:
            seen.connection.sendall(step) if isinstance(step, bytes) else step(seen)

    return respond
