"""The parts of a gateway that follow from one configuration. Those that another would make alike are taken over.

Optional parts are imported where they are made, so that a gateway without them starts sooner and stays smaller.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pydantic import ConfigDict

from bundlegate.auth.callers import ANONYMOUS, Authenticator, Caller
from bundlegate.auth.resources import resources_of
from bundlegate.endpoint.streams import Stream
from bundlegate.gate import Doorway
from bundlegate.net.asgi import RefusedRequestError
from bundlegate.net.egress import Egress
from bundlegate.protocol.errors import RpcError
from bundlegate.sources.kinds import source_of
from bundlegate.sources.peers import ClientKey
from bundlegate.sources.seam import RelayingSource, Source
from bundlegate_contract.config_schema import Auth, BundleConfig, Config, Jwt, Limits

if TYPE_CHECKING:
    from bundlegate.auth.keys import IssuerKeys
    from bundlegate.calls.rate_limits import RateLimits
    from bundlegate.config.embeddings import Endpoint
    from bundlegate.registry.redis_client import Client

# What only translation, admission and the pipeline read. Any other setting of a bundle is built into its source.
_OUTSIDE_THE_SOURCE = {
    *("include", "exclude", "name_prefix", "optional", "pinned_file", "output_schemas", "overrides"),
    *("trusted_origins", "ignore_manifest_endpoints", "lenient_arguments", "assert_formats", "max_concurrent_calls"),
    *("default_timeout_millis", "max_timeout_millis"),
}


class _SharedLimits(Limits):
    """Sources look their sizes up at each use, so new ones cost them no connection."""

    model_config = ConfigDict(frozen=False)


class Setup:
    """Making one starts nothing, and leaves the `previous` one as it is. Raises ConfigError."""

    def __init__(self, config: Config, redis: "Client | None", previous: "Setup | None" = None) -> None:
        self.config = config
        self.resources = resources_of(config)
        self.doorway = Doorway(config.host, config.allowed_hosts, config.allowed_origins, config.public_url)
        self._shared_limits: Limits = previous._shared_limits if previous else _SharedLimits(**_by_key(config.limits))
        self._recipes = {bundle.id: _recipe(bundle, config) for bundle in config.bundles}
        if previous and config.limits.max_json_depth != previous.config.limits.max_json_depth:
            self._shared_limits = _SharedLimits(**_by_key(config.limits))
        self.sources: dict[str, Source] = {}
        of_sources = config.model_copy(update={"limits": self._shared_limits})
        for index, bundle in enumerate(config.bundles):
            if previous and previous._recipes.get(bundle.id) == self._recipes[bundle.id]:
                self.sources[bundle.id] = previous.sources[bundle.id]
            else:
                self.sources[bundle.id] = source_of(bundle, f"bundles[{index}]", of_sources)
        self.relaying = {id_: source for id_, source in self.sources.items() if isinstance(source, RelayingSource)}
        tokens = config.auth.tokens if isinstance(config.auth, Auth) else None
        self._subjects = {entry.subject for entry in tokens or ()}
        self.issuer_keys: IssuerKeys | None = None
        self.authenticator = self._authenticator(previous)
        self.search_paths = frozenset(view.path for view in config.views if view.search)
        self.embeddings: list[Endpoint] = []
        if self.search_paths:
            from bundlegate.config.embeddings import endpoints_of

            self.embeddings = endpoints_of(config)
            # Here, since a reload makes its setup on a thread, and numpy takes long to import.
            import_module("bundlegate.endpoint.searching")
            if self.embeddings:
                import_module("bundlegate.search.meanings")
        self.rate_limits: RateLimits | None = None
        if config.rate_limits:
            from bundlegate.calls import rate_limits

            self.rate_limits = rate_limits.RateLimits(config, redis, previous.rate_limits if previous else None)

    def share_limits(self) -> None:
        for field, value in self.config.limits:
            setattr(self._shared_limits, field, value)

    async def caller_of(self, stream: Stream) -> Caller | None:
        """None if its request would be refused, or would be another subject's."""
        resource = next((each for each in self.resources if each.path == stream.path), None)
        if resource is None:
            return None
        headers = stream.request_headers
        try:
            self.doorway.check(headers)
            caller = await self.authenticator.caller(headers, resource) if self.authenticator else ANONYMOUS
        except (RpcError, RefusedRequestError):
            return None
        return caller if caller.subject == stream.caller.subject else None

    def shuts_out(self, client: ClientKey) -> bool:
        """Whether no token could be this client's any more."""
        auth = self.config.auth
        if not isinstance(auth, Auth) or client.caller is None:
            return isinstance(auth, Auth) or client.caller is not None
        subject, issuer = client.caller
        return subject not in self._subjects if issuer is None else not (auth.jwt and auth.jwt.issuer == issuer)

    def _authenticator(self, previous: "Setup | None") -> Authenticator | None:
        if not isinstance(auth := self.config.auth, Auth):
            return None
        if auth.jwt is None:
            return Authenticator(auth, None)
        from bundlegate.auth.access_tokens import AccessTokens
        from bundlegate.auth.keys import IssuerKeys

        if previous and previous.issuer_keys and _way_to_keys(previous.config) == _way_to_keys(self.config):
            self.issuer_keys = previous.issuer_keys
        else:
            self.issuer_keys = IssuerKeys(auth.jwt.jwks_url, Egress.of(auth.jwt, "auth.jwt"))
        return Authenticator(auth, AccessTokens(auth.jwt.issuer, self.issuer_keys))


def _by_key(limits: Limits) -> dict[str, int]:
    return limits.model_dump(by_alias=True)


def _recipe(bundle: BundleConfig, config: Config) -> object:
    fixed = [override.fixed_arguments for override in bundle.overrides.values() if override.fixed_arguments]
    own = bundle.model_dump(exclude=_OUTSIDE_THE_SOURCE)
    return own, fixed, config.manifest_timeout_millis, config.limits.max_json_depth


def _way_to_keys(config: Config) -> object:
    jwt: Jwt | None = config.auth.jwt if isinstance(config.auth, Auth) else None
    return jwt and (jwt.jwks_url, jwt.tls, jwt.proxy)
