"""A gateway whose configuration a test changes."""

import json
import signal

from tests.gateway.admin.operating import Operator
from tests.support.waiting import eventually


class Reloading(Operator):
    def __init__(self, lab, *bundles, **settings):
        super().__init__(lab, *bundles, **settings)
        self.file = self.gateway.folder / "config.json"
        self._first = json.loads(self.file.read_bytes())

    def text(self, *bundles, **settings):
        """The first configuration with these changes. None removes a key."""
        whole = {**self._first, **({"bundles": bundles} if bundles else {}), **settings}
        return json.dumps({key: value for key, value in whole.items() if value is not None})

    def verdict_on(self, change):
        """The line that the log has for the reload which `change()` causes."""

        def verdicts():
            lines = [*self.gateway.events("config_reloaded"), *self.gateway.events("config_refused")]
            return sorted(lines, key=lambda line: line["time"])

        count = len(verdicts())
        change()
        return eventually(lambda: verdicts()[count:])[0]

    def hang_up(self, text):
        def change():
            self.file.write_text(text, encoding="utf-8")
            self.gateway.process.send_signal(signal.SIGHUP)

        return self.verdict_on(change)

    def reload(self, *bundles, **settings):
        line = self.hang_up(self.text(*bundles, **settings))
        assert line["event"] == "config_reloaded", line
        return line

    def refusal(self, *bundles, **settings):
        return " ".join(self.hang_up(self.text(*bundles, **settings))["errors"])

    def bundle(self, bundle_id="test"):
        return next(each for each in self.status()["bundles"] if each["id"] == bundle_id)
