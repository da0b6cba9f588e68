"""Starts and stops the server of an application."""

import contextlib
import subprocess

import httpx

from tests.support.waiting import eventually


@contextlib.contextmanager
def serving(command, health_url, log, **options):
    """Runs `command` and waits until `health_url` answers. `options` go to `subprocess.Popen`."""

    def healthy():
        assert process.poll() is None, log.read_text(encoding="utf-8")
        with contextlib.suppress(httpx.TransportError):
            return http.get(health_url).is_success

    with log.open("ab") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        with httpx.Client(trust_env=False) as http:
            eventually(healthy, seconds=120)
        yield process
    finally:
        process.kill()
        process.wait()
