"""A Tool Service in a process of its own, so that it can be killed and hung. Its state is in a folder."""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path

from tests.support.needs import ROOT
from tests.support.service import MANIFEST_PATH, Answer, MockService, echo
from tests.support.waiting import accepts_connections, eventually, free_port


class ServiceProcess:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        url = f"http://127.0.0.1:{self.port}"
        self.bundle = {"id": "test", "manifestUrl": url + MANIFEST_PATH, "baseEndpoint": f"{url}/tools"}
        (folder / "writes").touch()

    def start(self):
        self.process = subprocess.Popen([sys.executable, "-m", __name__, self.folder, str(self.port)], cwd=ROOT)
        eventually(lambda: accepts_connections(self.port), seconds=60)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def publish(self, text):
        """The text `drip` stands for a reply that never ends."""
        (self.folder / "next").write_text(text, encoding="utf-8")
        (self.folder / "next").replace(self.folder / "manifest")

    def release_held_calls(self):
        (self.folder / "release").touch()

    @property
    def writes(self):
        """The key of every write that arrived, through all restarts."""
        return (self.folder / "writes").read_text(encoding="utf-8").split()


def drip(seen):
    seen.connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 9999\r\n\r\n")
    for _ in range(9999):
        seen.connection.sendall(b" ")
        time.sleep(0.05)


def serve(folder, port):
    def manifest(seen):
        text = (folder / "manifest").read_bytes()
        # Frequent fetches on pooled connections would keep them all from expiring, and spoil the count of sockets.
        return drip(seen) if text == b"drip" else Answer(text, headers={"Connection": "close"})

    def hold(seen):
        eventually((folder / "release").exists, seconds=120)
        return echo(seen)

    routes = {"/tools/write": echo, "/tools/drip": drip, "/tools/hold": hold, "/tools/drop": lambda _: None}

    class Service(MockService):
        def answer(self, seen):
            if seen.path == MANIFEST_PATH:
                return manifest(seen)
            if seen.path in routes and seen.body:
                with (folder / "writes").open("a", encoding="utf-8") as writes:
                    writes.write(json.loads(seen.body)["key"] + "\n")
            return routes.get(seen.path, echo)(seen)

    Service(port=port)
    threading.Event().wait(600)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), int(sys.argv[2]))
