"""A real Firefox, driven by Marionette, since Playwright needs a build of its own."""

import contextlib
import json
import subprocess
import tempfile
from pathlib import Path

from marionette_driver.marionette import Marionette

from tests.support.needs import program
from tests.support.waiting import eventually

PREFERENCES = {
    "marionette.port": 0,
    # Without names and proxies, it reaches only the addresses that a test gives it.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "app.update.disabledForTesting": True,
    **dict.fromkeys(
        [
            "app.normandy.enabled",
            "datareporting.healthreport.uploadEnabled",
            "datareporting.policy.dataSubmissionEnabled",
            "datareporting.usage.uploadEnabled",
            "extensions.update.enabled",
            "network.captive-portal-service.enabled",
            "network.connectivity-service.enabled",
            "toolkit.telemetry.enabled",
        ],
        False,
    ),
}


@contextlib.contextmanager
def firefox():
    path = program("firefox-esr")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items())
        Path(profile, "user.js").write_text("".join(lines), encoding="utf-8")
        command = [path, "--headless", "--marionette", "--no-remote", "--profile", profile, "about:blank"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                port_file = Path(profile, "MarionetteActivePort")
                port = eventually(lambda: port_file.exists() and port_file.read_text(encoding="utf-8"))
                browser = Marionette("127.0.0.1", int(port))
                browser.start_session()
                browser.timeout.implicit = 30
                try:
                    yield browser
                finally:
                    browser.delete_session()
            finally:
                process.kill()
