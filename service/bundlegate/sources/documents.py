"""A source's list of tools, where that is one document at a URL."""

from dataclasses import dataclass

from bundlegate.admission.reading import too_large
from bundlegate.net.egress import Egress
from bundlegate.net.failures import TooLargeError, UpstreamError
from bundlegate.net.fetching import fetch
from bundlegate.sources.seam import Fetched, FetchError
from bundlegate_contract.config_schema import Limits


@dataclass(frozen=True, slots=True, repr=False)
class Document:
    url: str
    headers: dict[str, str]
    egress: Egress
    timeout_millis: int
    limits: Limits

    async def fetch(self, etag: str | None) -> Fetched:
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
