"""A router that moves a session from one replica to another."""

import contextlib
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_PASSED_BACK = ("content-type", "mcp-session-id", "www-authenticate")


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        replica = self.server.replica_for(self.command, body)
        with contextlib.closing(HTTPConnection("127.0.0.1", replica.port)) as upstream, contextlib.suppress(Exception):
            upstream.request(self.command, self.path, body, dict(self.headers))
            reply = upstream.getresponse()
            self.send_response(reply.status)
            for name in _PASSED_BACK:
                if value := reply.getheader(name):
                    self.send_header(name, value)
            self.end_headers()
            while chunk := reply.read1():
                self.wfile.write(chunk)

    do_GET = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


class Router(ThreadingHTTPServer):
    """The first replica gets what is posted before the first call. The second gets the stream, and all from then on."""

    def __init__(self, first, second):
        super().__init__(("127.0.0.1", 0), _Handler)
        self._first, self._second, self._moved = first, second, False
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def replica_for(self, method, body):
        self._moved |= b'"tools/call"' in body
        return self._second if self._moved or method == "GET" else self._first

    def close(self):
        self.shutdown()
        self.server_close()
