"""A small, bounded load on one URL that keeps every reply."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import httpx

from tests.support.waiting import eventually


class Exchange(NamedTuple):
    request: dict
    status: int | None
    """None if no whole reply came. `body` is then the name of the error."""
    body: bytes | str


class Load:
    """Inside its `with` block, each connection posts one request after another. None is sent again.

    `request_of(number)` gives a body and headers, as `rpc` does, and gets each number once.
    """

    def __init__(self, url, request_of, *, connections=4, pause_seconds=0.01, max_requests=100_000):
        self.exchanges = []
        self._url, self._request_of, self._connections = url, request_of, connections
        self._pause_seconds, self._max_requests = pause_seconds, max_requests
        self._numbers = itertools.count()
        self._stop = threading.Event()

    def __enter__(self):
        self._pool = ThreadPoolExecutor(self._connections)
        self._workers = [self._pool.submit(self._work) for _ in range(self._connections)]
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for worker in self._workers:
            worker.result()

    def wait_for(self, wanted=lambda exchange: True, count=1):
        """Waits until this many wanted exchanges have ended, counted from now."""
        start = len(self.exchanges)
        eventually(lambda: sum(bool(wanted(exchange)) for exchange in self.exchanges[start:]) >= count, seconds=60)

    def _work(self):
        with httpx.Client(timeout=60, trust_env=False, verify=False) as client:
            while not self._stop.wait(self._pause_seconds) and (number := next(self._numbers)) < self._max_requests:
                body, headers = self._request_of(number)
                try:
                    reply = client.post(self._url, json=body, headers=headers)
                    self.exchanges.append(Exchange(body, reply.status_code, reply.content))
                except httpx.TransportError as error:
                    self.exchanges.append(Exchange(body, None, type(error).__name__))
