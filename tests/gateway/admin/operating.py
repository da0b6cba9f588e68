"""An operator's view of a gateway, held to the contract."""

import html
import re

from prometheus_client.parser import text_string_to_metric_families

from tests.support.contract import validator

STATUS = validator("status.schema.json")
NEVER_MILLIS = 3_600_000


class Operator:
    def __init__(self, lab, *bundles, admin=None, **settings):
        """Unless the settings say otherwise, a manifest is fetched again only by `refresh`."""
        settings = {"refreshIntervalMillis": NEVER_MILLIS, "admin": {"port": 0, **(admin or {})}, **settings}
        self.gateway = lab.gateway(*bundles, **settings)
        self.url = self.gateway.events("admin_listening")[0]["url"]

    def request(self, path, method="GET", **options):
        return self.gateway.http.request(method, self.url + path, **options)

    def page(self, path="/", **params):
        """What a reader sees of it."""
        markup = self.request(path, params=params).text
        return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())

    def attention(self):
        return {(each["bundle"], each["kind"]): each for each in self.status()["attention"]}

    def status(self):
        return _checked(self.request("/status"))

    def refresh(self, **params):
        return _checked(self.request("/refresh", "POST", params=params))

    def families(self):
        return list(text_string_to_metric_families(self.request("/metrics").raise_for_status().text))

    def metrics(self):
        """By name without `bundlegate_`, then the labels' values in the order of their names."""
        return {
            (sample.name.removeprefix("bundlegate_"), *dict(sorted(sample.labels.items())).values()): sample.value
            for family in self.families()
            for sample in family.samples
        }


def _checked(reply):
    assert (reply.status_code, reply.headers["content-type"]) == (200, "application/json"), reply.text
    STATUS.validate(reply.json())
    return reply.json()
