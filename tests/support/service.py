"""A scriptable Tool Service on a real socket."""

import contextlib
import json
import socket
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MANIFEST_PATH = "/tool-manifest"


@dataclass
class Seen:
    method: str
    path: str
    headers: Message
    body: bytes
    connection: socket.socket
    """For a responder that writes its own bytes, or drops the connection."""


@dataclass
class Answer:
    """`body` is bytes, text, or a value to send as JSON."""

    body: object = b""
    status: int = 200
    content_type: str | None = "application/json"
    headers: dict = field(default_factory=dict)


def echo(seen):
    return Answer(seen.body)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.service.answer(Seen(self.command, self.path, self.headers, body, self.connection))
        if answer is None:
            self.close_connection = True
            return
        body = answer.body
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)).encode()
        self.send_response(answer.status)
        typed = {"Content-Type": answer.content_type} if answer.content_type else {}
        for name, value in {**typed, "Content-Length": len(body), **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.respond
        raise AttributeError(name)

    def handle(self):
        self.server.connections.add(self.connection)
        with contextlib.suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class MockService:
    """Set `manifest`, or `routes[path]`, to an Answer, a JSON value, or a function of a Seen that returns one.

    A function that returns None drops the connection. A path without a route echoes the request's body.
    """

    def __init__(self, manifest=None, port=0):
        self.manifest = manifest
        self.routes = {}
        self.seen = []
        self.port = port
        self.start()

    def start(self):
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.service, self._server.connections = self, set()
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def answer(self, seen):
        self.seen.append(seen)
        answer = self.manifest if seen.path == MANIFEST_PATH else self.routes.get(seen.path, echo)
        answer = answer(seen) if callable(answer) else answer
        return answer if answer is None or isinstance(answer, Answer) else Answer(answer)

    @property
    def connections(self):
        return self._server.connections

    @property
    def fetches(self):
        return [seen for seen in self.seen if seen.path == MANIFEST_PATH]

    @property
    def calls(self):
        return [seen for seen in self.seen if seen.path != MANIFEST_PATH]

    def bundle(self, bundle_id="test", **settings):
        """This service's entry in a gateway's `bundles`."""
        addresses = {"manifestUrl": self.url + MANIFEST_PATH, "baseEndpoint": f"{self.url}/tools"}
        return {"id": bundle_id, **addresses, **settings}
