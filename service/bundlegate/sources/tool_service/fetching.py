"""Fetches a bundle's manifest from its Tool Service."""

from dataclasses import dataclass

from bundlegate.admission.reading import too_large
from bundlegate.findings import Finding
from bundlegate.net.egress import Egress
from bundlegate.net.failures import TooLargeError, UpstreamError
from bundlegate.net.fetching import fetch
from bundlegate_contract.config_schema import Config, Limits


@dataclass(frozen=True, slots=True)
class Fetched:
    text: bytes | None
    """None if the manifest is the one whose ETag was sent."""
    etag: str | None = None


class FetchError(Exception):
    def __init__(self, reason: str, findings: tuple[Finding, ...] = ()) -> None:
        super().__init__(reason)
        self.findings = findings


@dataclass(frozen=True, slots=True, repr=False)
class ManifestSource:
    url: str
    headers: dict[str, str]
    timeout_millis: int
    limits: Limits
    egress: Egress

    async def fetch(self, etag: str | None = None) -> Fetched:
        has_own = "if-none-match" in map(str.lower, self.headers)
        headers = self.headers | ({"If-None-Match": etag} if etag and not has_own else {})
        try:
            reply = await fetch(
                self.url, headers, self.egress, self.limits.max_manifest_bytes, self.timeout_millis / 1000
            )
        except TimeoutError:
            raise FetchError(f"timeout: no whole reply in {self.timeout_millis} ms (manifestTimeoutMillis)") from None
        except TooLargeError as error:
            raise FetchError(str(error), (too_large(self.limits),)) from None
        except UpstreamError as error:
            raise FetchError(str(error)) from None
        if reply.status == 304 and etag:
            return Fetched(None, etag)
        if reply.status != 200:
            note = ", and redirects are not followed" if 300 <= reply.status < 400 else ""
            raise FetchError(f"the Tool Service answered HTTP {reply.status}{note}")
        tag = reply.headers.get("etag", "")
        return Fetched(reply.body, tag if tag and tag.isprintable() else None)


def sources_of(config: Config) -> dict[str, ManifestSource]:
    """By bundle id, each with connections of its own. Raises ConfigError."""
    return {
        bundle.id: ManifestSource(
            bundle.manifest_url,
            bundle.headers,
            config.manifest_timeout_millis,
            config.limits,
            Egress.of(bundle, f"bundles[{index}]"),
        )
        for index, bundle in enumerate(config.bundles)
    }
