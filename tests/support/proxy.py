"""A small forward proxy. Whatever host is asked for, it connects to that port on loopback."""

import base64
import contextlib
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit

HIDDEN_HOST = "behind-the-proxy.invalid"
"""A name that only the proxy resolves, so a request that arrives has come through it."""


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        proxy = self.server
        with contextlib.suppress(OSError):
            client = proxy.tls.wrap_socket(self.request, server_side=True) if proxy.tls else self.request
            with client:
                self.relay(proxy, client)

    def relay(self, proxy, client):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := client.recv(1)):
            head += byte
        if not head:
            return
        proxy.heads.append(head)
        method, target, _ = head.decode().split(" ", 2)
        if proxy.credentials and b"Basic " + base64.b64encode(proxy.credentials.encode()) not in head:
            client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            client.recv(65536)
            return
        parts = urlsplit(f"//{target}" if method == "CONNECT" else target)
        with socket.create_connection(("127.0.0.1", parts.port)) as service:
            if method == "CONNECT":
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                lines = [line for line in head.split(b"\r\n")[1:-2] if not line.lower().startswith(b"proxy-")]
                start = f"{method} {parts.path} HTTP/1.1".encode()
                service.sendall(b"\r\n".join([start, *lines, b"Connection: close", b"", b""]))
            while True:
                pending = [client] if proxy.tls and client.pending() else []
                [source, *_] = pending or select.select([client, service], [], [])[0]
                if not (data := source.recv(65536)):
                    return
                if source is service and method != "CONNECT":
                    data = data.replace(b"\r\n", b"\r\nConnection: close\r\n", data.startswith(b"HTTP/"))
                (service if source is client else client).sendall(data)


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, lab, credentials=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.credentials, self.tls, self.heads = credentials, tls, []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        lab.callback(self.server_close)
        lab.callback(self.shutdown)
