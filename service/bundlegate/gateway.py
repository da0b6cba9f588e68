"""Puts the parts of one gateway together, and starts and stops them.

Optional parts are imported where they are made, so that a gateway without them starts sooner and stays smaller.
"""

import asyncio
import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from bundlegate.auth.callers import Authenticator
from bundlegate.auth.resources import resources_of
from bundlegate.calls.pipeline import Pipeline
from bundlegate.catalog.offers import is_in_sight
from bundlegate.catalog.snapshot import Catalog
from bundlegate.endpoint.methods import Methods
from bundlegate.endpoint.routes import public_app
from bundlegate.endpoint.streams import ALL_LISTS, Lists, Streams
from bundlegate.endpoint.transport import Endpoint
from bundlegate.findings import Finding, first_findings
from bundlegate.gate import Doorway
from bundlegate.logs import log
from bundlegate.memory import Budget
from bundlegate.net.egress import Egress
from bundlegate.registry.advisor import Advisor
from bundlegate.registry.history import History
from bundlegate.registry.refresh import Registry
from bundlegate.registry.state import Changes
from bundlegate.sources.kinds import sources_of
from bundlegate.sources.seam import RelayingSource
from bundlegate.telemetry.usage import Usage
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
            from bundlegate.registry import redis_client, redis_copy

            self._redis = redis_client.connect(config.redis_url)
            store = redis_copy.RedisStore(self._redis, config)
        self._sources = sources_of(config)
        self._tracing = _tracing()
        self._lists: Lists | None = None
        self._clashes: dict[str, list[Finding]] = {}
        self.rate_limits = self._rate_limits()
        self.budget = Budget(config.limits.max_bytes_in_flight)
        self.usage = Usage()
        self.streams = Streams(config.limits.max_streams)
        self.history = History(config.limits)
        self.advisor = Advisor(config)
        self.registry = Registry(config, self._sources, store, self._changed)
        self.pipeline = Pipeline(config, self._sources, self.budget, self.usage, self.rate_limits, self._tracing)
        self.relaying = {id_: source for id_, source in self._sources.items() if isinstance(source, RelayingSource)}
        methods = Methods(config, self.registry, self.pipeline, self.relaying)
        doorway = Doorway(config.host, config.allowed_hosts, config.allowed_origins, config.public_url)
        endpoint = Endpoint(config.limits, doorway, self._authenticator(), methods, self.streams, self.usage)
        self.app = public_app(resources_of(config), endpoint, lambda: self.ready)
        for source in self._sources.values():
            source.open()
        for bundle_id, relaying in self.relaying.items():
            relaying.on_change = self._on_word_of_change(bundle_id)

    @property
    def ready(self) -> bool:
        has_keys = self.issuer_keys is None or bool(self.issuer_keys.keys)
        return self.registry.states.catalog is not None and has_keys and not self.draining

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
        await self.advisor.stop()
        await asyncio.gather(*(source.close() for source in self._sources.values()))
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

    def _on_word_of_change(self, bundle_id: str) -> Callable[[str | None], None]:
        def repeat(what: str) -> None:
            if serving := self.registry.states.entries[bundle_id].serving:
                self.streams.repeat(what, partial(is_in_sight, serving.placed))

        repeats = {what: partial(repeat, what) for what in ALL_LISTS}
        return lambda what: self.registry.hurry(bundle_id, repeats.get(what or ""))

    def _changed(self, changes: Changes) -> None:
        catalog = self.registry.states.catalog
        assert catalog
        others = catalog.offers.listings
        lists = {
            "tools": (catalog.listings,),
            "prompts": (others["prompt"],),
            "resources": (others["resource"], others["template"]),
        }
        self.streams.announce(self._lists, lists)
        self._lists = lists
        for bundle_id, clashes in catalog.offers.clashes.items():
            if clashes != self._clashes.get(bundle_id):
                log("warning", "uris_taken", bundle=bundle_id, **first_findings(tuple(clashes)))
        self._clashes = catalog.offers.clashes
        self.pipeline.breakers.keep_only(catalog.tools)
        self.usage.keep_only(catalog.tools)
        self._report_unmatched(catalog)
        for replaced, adopted in changes.adopted:
            self.advisor.note(adopted.bundle)
            if replaced:
                self.history.note(replaced, adopted.bundle)

    def _report_unmatched(self, catalog: Catalog) -> None:
        unmatched = catalog.unmatched_patterns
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
