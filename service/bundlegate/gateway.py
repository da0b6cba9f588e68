"""Puts the parts of one gateway together, and starts and stops them.

Optional parts are imported where they are made, so that a gateway without them starts sooner and stays smaller.
"""

import asyncio
import os
from typing import TYPE_CHECKING

from bundlegate.auth.callers import Authenticator
from bundlegate.auth.resources import resources_of
from bundlegate.calls.breaker import Breakers
from bundlegate.calls.pipeline import Calls
from bundlegate.catalog.policy import unmatched_patterns
from bundlegate.catalog.tools import Catalog
from bundlegate.catalog.views import shelves_of
from bundlegate.endpoint.methods import Methods
from bundlegate.endpoint.routes import public_app
from bundlegate.endpoint.streams import Streams
from bundlegate.endpoint.transport import Endpoint
from bundlegate.gate import Doorway
from bundlegate.logs import log
from bundlegate.net.call_client import CallClient
from bundlegate.net.egress import Egress
from bundlegate.registry.history import History
from bundlegate.registry.refresh import Registry
from bundlegate.registry.state import Changes
from bundlegate.sources.tool_service.execution import Forwarder
from bundlegate.sources.tool_service.fetching import sources_of
from bundlegate.telemetry.counts import Tallies
from bundlegate_contract.config_schema import Auth, Config

if TYPE_CHECKING:
    from bundlegate.auth.keys import IssuerKeys
    from bundlegate.calls.rate_limits import RateLimits
    from bundlegate.telemetry.tracing import Tracing


class Gateway:
    """Must be made on the event loop that runs it. Raises ConfigError."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.draining = False
        self.admin_url: str | None = None
        self.unmatched_patterns: list[tuple[str, str]] = []
        self.issuer_keys: IssuerKeys | None = None
        self._key_refresh: asyncio.Task[None] | None = None
        self._redis = store = None
        if config.redis_url:
            from bundlegate.registry import redis_copy

            self._redis = redis_copy.connect(config.redis_url)
            store = redis_copy.RedisStore(self._redis, config)
        sources = sources_of(config)
        self._upstreams = {id_: CallClient(source.egress) for id_, source in sources.items()}
        self._tracing = _tracing()
        self.rate_limits = self._rate_limits()
        self.forwarders = {b.id: Forwarder(b, config, self._upstreams[b.id]) for b in config.bundles}
        self.breakers = Breakers(config.circuit_breaker)
        self.tallies = Tallies()
        self.streams = Streams(config.limits.max_streams)
        self.history = History(config.limits)
        self.registry = Registry(config, sources, store, self._changed)
        calls = Calls(self.forwarders, self.breakers, self.tallies, self.rate_limits, self._tracing)
        self._methods = Methods(config, self.registry, calls)
        doorway = Doorway(config.host, config.allowed_hosts, config.allowed_origins, config.public_url)
        endpoint = Endpoint(config.limits, doorway, self._authenticator(), self._methods, self.streams, self.tallies)
        self.app = public_app(resources_of(config), endpoint, lambda: self.ready)

    @property
    def ready(self) -> bool:
        return self.registry.ledger.catalog is not None and not self.draining

    def start(self) -> None:
        self.registry.start()
        if self.issuer_keys:
            self._key_refresh = asyncio.create_task(self.issuer_keys.keep_fresh())

    def drain(self) -> None:
        """Turns unready and ends the streams, which would otherwise hold up the shutdown."""
        self.draining = True
        self.streams.close()

    async def stop(self) -> None:
        if self._key_refresh:
            self._key_refresh.cancel()
        if self.rate_limits:
            self.rate_limits.stop()
        await self.registry.stop()
        await self.history.stop()
        for upstream in self._upstreams.values():
            await upstream.close()
        if self._redis:
            await self._redis.aclose()
        if self._tracing:
            await asyncio.to_thread(self._tracing.stop)

    def _authenticator(self) -> Authenticator | None:
        if not isinstance(auth := self.config.auth, Auth):
            return None
        if auth.jwt is None:
            return Authenticator(auth, None)
        from bundlegate.auth.access_tokens import AccessTokens
        from bundlegate.auth.keys import IssuerKeys

        self.issuer_keys = IssuerKeys(auth.jwt.jwks_url, Egress.of(auth.jwt, "auth.jwt"))
        return Authenticator(auth, AccessTokens(auth.jwt.issuer, self.issuer_keys))

    def _rate_limits(self) -> "RateLimits | None":
        if not self.config.rate_limits:
            return None
        from bundlegate.calls.rate_limits import RateLimits

        return RateLimits(self.config, self._redis)

    def _changed(self, changes: Changes) -> None:
        catalog = self.registry.ledger.catalog
        assert catalog
        before, after = self._methods.shelves, shelves_of(catalog, self.config)
        self._methods.shelves = after
        self.streams.announce(lambda path, held: not before or before[path].listing(held) != after[path].listing(held))
        self.breakers.keep_only(catalog.tools)
        self.tallies.keep_only(catalog.tools)
        self._report_unmatched(catalog)
        for replaced, adopted in changes.adopted:
            if replaced:
                self.history.note(replaced, adopted.bundle)

    def _report_unmatched(self, catalog: Catalog) -> None:
        unmatched = list(unmatched_patterns(self.config, catalog.tools))
        for key, pattern in unmatched:
            if (key, pattern) not in self.unmatched_patterns:
                log("warning", "rule_matches_nothing", key=key, pattern=pattern)
        self.unmatched_patterns = unmatched


def _tracing() -> "Tracing | None":
    exporter = os.environ.get("OTEL_TRACES_EXPORTER")
    endpoint = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    if not (exporter or endpoint) or exporter == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    try:
        from bundlegate.telemetry.tracing import Tracing
    except ImportError:
        log("warning", "tracing_unavailable", error="OTEL_ variables are set, but the extra otel is not installed")
        return None
    return Tracing()
