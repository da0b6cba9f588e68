import subprocess
import tempfile
from pathlib import Path

import redis

from tests.support.needs import program
from tests.support.waiting import accepts_connections, eventually, free_port


class RedisServer:
    """A real redis-server that keeps nothing on disk. `options` are lines of its configuration."""

    def __init__(self, *options, sentinel=False, tls=False):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        listening = ["port 0", f"tls-port {self.port}"] if tls else [f"port {self.port}"]
        self._options = ["bind 127.0.0.1", *listening, *([] if sentinel else ['save ""']), *options]
        self._mode = ["--sentinel"] if sentinel else []
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis(host="127.0.0.1", port=self.port)
        self.start()

    def start(self):
        self._folder = tempfile.TemporaryDirectory()
        file = Path(self._folder.name, "redis.conf")
        file.write_text("\n".join(self._options) + "\n", encoding="utf-8")
        command = [program("redis-server"), file, *self._mode]
        self.process = subprocess.Popen(command, cwd=file.parent, stdout=subprocess.DEVNULL)
        eventually(lambda: accepts_connections(self.port))

    def stop(self):
        self.client.close()
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()
