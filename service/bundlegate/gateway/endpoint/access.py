"""Who is let in: on which paths, under which Host and Origin, and with which token."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from bundlegate.gate import Doorway
from bundlegate.gateway.auth.authenticator import Authenticator
from bundlegate.gateway.auth.resources import Resource, resources_of
from bundlegate.gateway.auth.scopes import as_pending, without_pending
from bundlegate.gateway.endpoint.streams import Stream
from bundlegate.net.asgi import HeaderList, Headers, RefusedRequestError
from bundlegate.net.egress import Egress
from bundlegate.protocol.callers import ANONYMOUS, Caller
from bundlegate.protocol.errors import REFUSED, RpcError
from bundlegate.sources.peers import ClientKey
from bundlegate_contract.config_schema import Auth, Config, Jwt

if TYPE_CHECKING:
    from bundlegate.gateway.auth.keys import IssuerKeys


class AccessCheck:
    """The checks that one configuration makes of a request, before its message is read."""

    def __init__(self, config: Config, issuer_keys: "IssuerKeys | None") -> None:
        """Without `issuer_keys`, no JWT is accepted."""
        self.config = config
        self.issuer_keys = issuer_keys
        self.resources = resources_of(config)
        self._by_path = {resource.path.rstrip("/"): resource for resource in self.resources}
        self._doorway = Doorway(config.host, config.allowed_hosts, config.allowed_origins, config.public_url)
        self._authenticator: Authenticator | None = None
        self._subjects: set[str] = set()
        if isinstance(auth := config.auth, Auth):
            verifier = None
            if auth.jwt and issuer_keys:
                from bundlegate.gateway.auth.access_tokens import AccessTokens

                verifier = AccessTokens(auth.jwt.issuer, issuer_keys)
            self._authenticator = Authenticator(auth, verifier)
            self._subjects = {entry.subject for entry in auth.tokens or ()}

    def resource(self, path: str) -> Resource:
        """Raises RpcError."""
        if (resource := self._by_path.get(path.rstrip("/"))) is None:
            raise RpcError(404, REFUSED, "This path is no longer served.")
        return resource

    def check(self, headers: Headers) -> HeaderList:
        """Judges Host and Origin. Raises RefusedRequestError, or returns the CORS headers of the response."""
        return self._doorway.check(headers)

    async def caller(self, headers: Headers, resource: Resource) -> Caller:
        """Raises RpcError."""
        return await self._authenticator.caller(headers, resource) if self._authenticator else ANONYMOUS

    def shuts_out(self, client: ClientKey) -> bool:
        """Whether no token could be this client's any more."""
        auth = self.config.auth
        if not isinstance(auth, Auth) or client.caller is None:
            return isinstance(auth, Auth) or client.caller is not None
        subject, issuer = client.caller
        return subject not in self._subjects if issuer is None else not (auth.jwt and auth.jwt.issuer == issuer)

    async def caller_of(self, stream: Stream) -> Caller | None:
        """None if the stream's request would be refused now, or would be another subject's."""
        try:
            self.check(stream.request_headers)
            caller = await self.caller(stream.request_headers, self.resource(stream.path))
        except (RpcError, RefusedRequestError):
            return None
        return caller if caller.subject == stream.caller.subject else None


class NarrowedAccessCheck(AccessCheck):
    """Lets in only what both the running configuration and a pending one let in."""

    def __init__(self, running: AccessCheck, pending: AccessCheck) -> None:
        super().__init__(running.config, running.issuer_keys)
        self._pending = pending
        self._has_same_rules = running.config.access == pending.config.access

    def resource(self, path: str) -> Resource:
        self._pending.resource(path)
        return super().resource(path)

    def check(self, headers: Headers) -> HeaderList:
        cors = super().check(headers)
        return cors if self._pending.check(headers) else []

    async def caller(self, headers: Headers, resource: Resource) -> Caller:
        old = await super().caller(headers, resource)
        new = await self._pending.caller(headers, self._pending.resource(resource.path))
        if old is ANONYMOUS:
            return replace(new, scopes=as_pending(new.scopes))
        if new is ANONYMOUS:
            return old
        if new.subject != old.subject:
            raise resource.unauthorized("it is being given to another subject")
        scopes = old.scopes & new.scopes if self._has_same_rules else old.scopes
        return replace(old, scopes=without_pending(scopes) | as_pending(new.scopes))

    def shuts_out(self, client: ClientKey) -> bool:
        return any(
            isinstance(check.config.auth, Auth) and AccessCheck.shuts_out(check, client)
            for check in (self, self._pending)
        )


def issuer_keys_of(config: Config, previous: AccessCheck | None = None) -> "IssuerKeys | None":
    """Those of `previous` if they are fetched in the same way, or else ones that are not fetched yet.

    Raises ConfigError.
    """
    if (jwt := _jwt_of(config)) is None:
        return None
    if previous and (old := _jwt_of(previous.config)) and _way_to_keys(old) == _way_to_keys(jwt):
        return previous.issuer_keys
    from bundlegate.gateway.auth.keys import IssuerKeys

    return IssuerKeys(jwt.jwks_url, Egress.of(jwt, "auth.jwt"))


def _jwt_of(config: Config) -> Jwt | None:
    return config.auth.jwt if isinstance(config.auth, Auth) else None


def _way_to_keys(jwt: Jwt) -> Sequence[object]:
    return jwt.jwks_url, jwt.tls, jwt.proxy
