import subprocess

import redis

from tests.support.needs import program
from tests.support.waiting import accepts_connections, eventually, free_port


class RedisServer:
    """A real redis-server that keeps nothing on disk."""

    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis(host="127.0.0.1", port=self.port)
        self.start()

    def start(self):
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(lambda: accepts_connections(self.port))

    def stop(self):
        self.client.close()
        self.process.kill()
        self.process.wait()
