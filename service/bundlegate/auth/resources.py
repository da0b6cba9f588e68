"""An MCP path as an OAuth protected resource (RFC 9728). Its URLs come from publicUrl, never from a request."""

from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from bundlegate.config.public_urls import public_urls
from bundlegate.jsontext import encode
from bundlegate.protocol.errors import REFUSED, ForbiddenError, RpcError
from bundlegate_contract.config_schema import Auth, Config
from bundlegate_contract.mcp_schema import ResourceMetadata

if TYPE_CHECKING:
    from bundlegate.auth.callers import Caller

WELL_KNOWN = "/.well-known/oauth-protected-resource"


@dataclass(frozen=True, slots=True)
class Resource:
    path: str
    url: str = ""
    metadata_url: str = ""
    metadata: bytes = b""
    audiences: frozenset[str] = frozenset()

    def unauthorized(self, reason: str | None = None) -> RpcError:
        """`reason` is why the token that was sent is not valid."""
        message = "A valid bearer token is required" + (f", and this one is refused: {reason}." if reason else ".")
        return self._challenge(401, message, {"error": "invalid_token"} if reason else {})

    def forbidden(self, needed: frozenset[str], caller: "Caller") -> RpcError:
        scopes = " ".join(sorted(needed))
        message = f"This tool needs a token with the scopes: {scopes}."
        return self._challenge(403, message, {"error": "insufficient_scope", "scope": scopes})

    def _challenge(self, status: int, message: str, parameters: dict[str, str]) -> RpcError:
        if self.metadata_url:
            parameters["resource_metadata"] = self.metadata_url
        challenge = "Bearer " + ", ".join(f'{name}="{value}"' for name, value in parameters.items())
        kind = ForbiddenError if status == 403 else RpcError
        return kind(status, REFUSED, message, headers=[(b"www-authenticate", challenge.strip().encode())])


def resources_of(config: Config) -> list[Resource]:
    """The main endpoint, then each view."""
    paths = [config.public_path, *(view.path for view in config.views)]
    if not (isinstance(config.auth, Auth) and (jwt := config.auth.jwt) and (urls := public_urls(config))):
        return [Resource(path) for path in paths]
    scopes = sorted({scope for rule in config.access for scope in rule.scopes})
    resources = []
    for path, url in zip(paths, urls, strict=True):
        seen = urlsplit(url).path
        facts = {"resource": url, "authorization_servers": [jwt.issuer], "bearer_methods_supported": ["header"]}
        metadata = ResourceMetadata.model_validate({**facts, "scopes_supported": scopes or None})
        # Where the audience is the endpoint's URL, a client of a view is given a token for the view's URL.
        audiences = {jwt.audience, url} if jwt.audience.rstrip("/") == urls[0] else {jwt.audience}
        text = encode(metadata.model_dump(exclude_none=True))
        resources.append(Resource(path, url, url.removesuffix(seen) + WELL_KNOWN + seen, text, frozenset(audiences)))
    return resources


def metadata_paths(resources: list[Resource]) -> dict[str, Resource]:
    """Where each one's metadata is served. The main endpoint's is at the root too, where clients look next."""
    if not resources[0].metadata:
        return {}
    return {WELL_KNOWN: resources[0]} | {urlsplit(resource.metadata_url).path: resource for resource in resources}
