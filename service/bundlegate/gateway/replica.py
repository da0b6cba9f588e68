"""Assembles the parts of one gateway, starts and stops them, and switches them to a new configuration."""

import asyncio
import os
import time
from collections.abc import Callable, Container, Mapping
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from bundlegate.catalog.offers import is_in_sight
from bundlegate.config.public_urls import pages_folder
from bundlegate.core import workers
from bundlegate.core.errors import ConfigError
from bundlegate.core.logs import log
from bundlegate.core.memory import MemoryBudget
from bundlegate.core.offload import admitting, in_background
from bundlegate.gateway.calls.pipeline import Pipeline
from bundlegate.gateway.endpoint.access import AccessCheck, NarrowedAccessCheck, issuer_keys_of
from bundlegate.gateway.endpoint.methods import Methods
from bundlegate.gateway.endpoint.routes import public_app
from bundlegate.gateway.endpoint.streams import ALL_LISTS, Streams
from bundlegate.gateway.endpoint.transport import Endpoint
from bundlegate.gateway.registry.advisor import Advisor
from bundlegate.gateway.registry.configured_bundles import configured_bundles
from bundlegate.gateway.registry.history import History
from bundlegate.gateway.registry.refresh import Registry
from bundlegate.gateway.registry.state import Changes
from bundlegate.gateway.setup import Setup
from bundlegate.gateway.telemetry.known_names import KnownNames
from bundlegate.gateway.telemetry.usage import Usage
from bundlegate.sources.interface import RelayingSource, Source
from bundlegate_contract.config_schema import Config
from bundlegate_contract.status_schema import ConfigurationStatus

if TYPE_CHECKING:
    from bundlegate.catalog.search.finder import Search
    from bundlegate.gateway.telemetry.tracing import Tracing

# Longer than a call waits for its rate limit, before which it is not counted as in flight.
_RETIREMENT_POLL_SECONDS = 1.0


class Gateway:
    """One replica of the gateway. It must be created on the event loop that runs it. Raises ConfigError."""

    def __init__(self, config: Config, written: Mapping[str, str] | None = None) -> None:
        self.written = {} if written is None else written
        """The configuration's texts that have read a variable, each as the file has it. Reloads add to it."""
        self.config_status = ConfigurationStatus.model_construct(
            digest=None, loaded_at=datetime.now(UTC), reloads=0, errors=[], pending_digest=None, needs_restart=[]
        )
        self.started_at = time.time()
        self.admin_url: str | None = None
        self._key_refresh: asyncio.Task[None] | None = None
        self._revocation: asyncio.Task[None] | None = None
        self._redis = self._store = None
        if config.redis_url:
            from bundlegate.gateway.registry import redis_client, redis_copy

            self._redis = redis_client.connect(config.redis_url)
            self._store = redis_copy.RedisStore(self._redis, config)
        setup = self.setup = Setup(AccessCheck(config, issuer_keys_of(config)), self._redis)
        self._narrowed_to: Config | None = config
        """The latest configuration whose revocations are all in force."""
        self._tracing = _tracing()
        self._retired: dict[Source, str] = {}
        """The replaced sources on which calls may still be under way, each with its bundle's id."""
        self._closings: set[asyncio.Task[None]] = set()
        self.budget = MemoryBudget(config.limits.max_bytes_in_flight)
        workers.caps = workers.Caps(config.limits.max_worker_millis, config.limits.max_worker_bytes)
        self.usage = Usage()
        self.streams = Streams(config.limits.max_streams)
        self.history = History(config.limits)
        self.advisor = Advisor(config)
        self.registry = Registry(config, setup.sources, self._store, self._on_catalog_change)
        self.pipeline = self._pipeline(None)
        self._methods = Methods(config, self.registry, self.pipeline, setup.relaying)
        if self._redis:
            from bundlegate.gateway.state.replica_link import ReplicaLink

            calling, waiting = self._methods.calling, self.pipeline.waiting
            link = ReplicaLink(self._redis, waiting.replica_id, calling.cancel_for_other_replica)
            waiting.link = calling.clients.link = link
        self._endpoint = Endpoint(config.limits, setup.access_check, self._methods, self.streams, self.usage)
        self.streams.configure(config.limits.max_streams, setup.access_check.caller_of)
        self.app = self._app(setup)
        self._open(setup.sources)
        self.finder: Search | None = None
        self._configure_search()

    @property
    def config(self) -> Config:
        return self.setup.config

    @property
    def draining(self) -> bool:
        return self.pipeline.waiting.is_draining

    @property
    def ready(self) -> bool:
        has_keys = self.setup.issuer_keys is None or bool(self.setup.issuer_keys.keys)
        return self.registry.states.catalog is not None and has_keys and not self.draining

    def calls_in_flight(self) -> dict[str, int]:
        """Returns the number of calls under way for each bundle id, including those on replaced sources."""
        counts = {id_: self.pipeline.backends[source].in_flight for id_, source in self.setup.sources.items()}
        for source, id_ in self._retired.items():
            if id_ in counts:
                counts[id_] += self.pipeline.backends[source].in_flight
        return counts

    async def find_tools(self, query: str) -> list[str]:
        """Searches all served tools for the console, whoever may call them. Returns their names, best first."""
        if self.finder is None:
            await in_background(import_module, "bundlegate.catalog.search.finder")
        catalog = self.registry.states.catalog
        return await self._finder().matching(catalog, query) if catalog else []

    def start(self) -> None:
        if self.setup.user_auth:
            self.setup.user_auth.start()
        if link := self.pipeline.waiting.link:
            link.start()
        self.registry.start()
        self._keep_keys_fresh()

    def drain(self) -> None:
        """Makes /readyz fail and ends the open streams, which would otherwise hold up the shutdown."""
        self.pipeline.waiting.is_draining = True
        self.streams.close()

    async def stop(self) -> None:
        for task in filter(None, (self._key_refresh, self._revocation)):
            task.cancel()
        if self.setup.rate_limits:
            self.setup.rate_limits.stop()
        self.usage.unauthorized_lines.flush()
        await self.pipeline.waiting.close()
        if link := self.pipeline.waiting.link:
            await link.stop()
        await self.registry.stop()
        await self.history.stop()
        await self.advisor.stop()
        if self.finder:
            await self.finder.stop()
        sources = [*self.setup.sources.values(), *self._retired]
        self._retired.clear()
        await asyncio.gather(*(source.close() for source in sources), *self._closings)
        if self.setup.user_auth:
            await self.setup.user_auth.stop()
        if self.setup.guards:
            await self.setup.guards.clients.close()
        if self._redis:
            await self._redis.aclose()
        if self._tracing:
            await asyncio.to_thread(self._tracing.stop)

    async def revoke(self, pending: Config) -> None:
        """Revokes whatever a valid new configuration no longer allows, and grants nothing that it adds.

        This is the first half of a reload, and no unreadable file or unreachable source can make it fail. It holds
        until it is called again or a reload is applied. No reload may be under way.
        """
        if pending == self._narrowed_to:
            return
        self._narrowed_to, running = None, self.setup.access_check
        # Until the keys of another jwksUrl have arrived, the running ones check the tokens of the same issuer.
        access_check = NarrowedAccessCheck(running, AccessCheck(pending, running.issuer_keys))
        await asyncio.wait([self._enforce(access_check, {bundle.id for bundle in pending.bundles})])
        await self.registry.narrow(self.config, pending)
        self._narrowed_to = pending

    def take_admin_token(self, pending: Config) -> None:
        """Accepts a complete file's admin token at once, so that an operator can see why its reload is waiting."""
        if (admin := self.config.admin) and pending.admin and pending.admin.token:
            admin = admin.model_copy(update={"token": pending.admin.token})
            self.setup.config = self.config.model_copy(update={"admin": admin})

    async def reload(self, config: Config, is_current: Callable[[], bool] = lambda: True) -> bool:
        """Applies a whole configuration in one turn of the loop. If that fails, only its revocations take effect.

        Once all files are read, `is_current` is called on a thread. If it says that a file has changed again, nothing
        is applied and the result is false. Raises ConfigError.
        """
        await self.revoke(config)
        earlier = self.setup
        access_check = await asyncio.to_thread(
            lambda: AccessCheck(config, issuer_keys_of(config, earlier.access_check))
        )
        if (keys := access_check.issuer_keys) and keys is not earlier.issuer_keys:
            await keys.fetch_now()
            if not keys.keys:
                raise ConfigError(f"auth.jwt.jwksUrl gives no keys, so no token could be checked: {keys.error}.")
            self._enforce(
                NarrowedAccessCheck(earlier.access_check, access_check), {bundle.id for bundle in config.bundles}
            )
        setup = await admitting(Setup, access_check, self._redis, earlier)
        new = {id_: source for id_, source in setup.sources.items() if source is not earlier.sources.get(id_)}
        try:
            bundles = await admitting(configured_bundles, config, setup.sources)
            if not await admitting(is_current):
                return False
            has_same_paths = setup.resources == earlier.resources and bool(setup.login) == bool(earlier.login)
            app = self.app if has_same_paths else await admitting(self._app, setup)
            async with self.registry.planning_reload(config, bundles) as plan:
                self._open(new)
                self._switch(setup, app)
                self.registry.apply_reload(plan)
                self._configure_search()
                self._enforce(access_check, setup.sources)
                self._narrowed_to = config
            return True
        finally:
            # The reload failed. Only an MCP source can have left a session or a process behind.
            if self.setup is not setup:
                for source in (each for each in new.values() if isinstance(each, RelayingSource)):
                    self._close(source)

    def _enforce(self, access_check: AccessCheck, bundle_ids: Container[str]) -> asyncio.Task[None]:
        """Puts an access check into force, and ends the MCP sessions of revoked callers and of removed bundles.

        Returns the task that checks the open streams again.
        """
        self._endpoint.configure(self.config.limits, access_check)
        if self._revocation:
            self._revocation.cancel()
        self._revocation = asyncio.create_task(self._end_revoked_sessions(access_check, bundle_ids))
        return self.streams.configure(self.config.limits.max_streams, access_check.caller_of)

    def _switch(self, setup: Setup, app: Any) -> None:
        earlier, self.setup, self.app, config = self.setup, setup, app, setup.config
        earlier.replaced.set()
        setup.share_limits()
        if setup.user_auth:
            setup.user_auth.start()
        self.budget.resize(config.limits.max_bytes_in_flight)
        workers.caps = workers.Caps(config.limits.max_worker_millis, config.limits.max_worker_bytes)
        self.history.limits, self.advisor.config = config.limits, config
        self.pipeline = self._pipeline(self.pipeline)
        self._methods.configure(config, self.pipeline, setup.relaying)
        if self._store:
            self._store.configure(config)
        if setup.issuer_keys is not earlier.issuer_keys:
            self._keep_keys_fresh()
        if earlier.rate_limits:
            if setup.rate_limits:
                setup.rate_limits.take_over_from(earlier.rate_limits)
            earlier.rate_limits.stop()
        for id_, source in earlier.sources.items():
            if source is not setup.sources.get(id_):
                self._retire(id_, source)

    async def _end_revoked_sessions(self, access_check: AccessCheck, bundle_ids: Container[str]) -> None:
        is_busy = True
        while is_busy:
            await asyncio.sleep(_RETIREMENT_POLL_SECONDS)
            is_busy = False
            for id_, source in self.setup.relaying.items():
                is_busy |= source.end_idle_sessions(access_check.shuts_out if id_ in bundle_ids else lambda _: True)

    def _configure_search(self) -> None:
        self._methods.own_tools = None
        if names := self.setup.own_tools:
            from bundlegate.gateway.endpoint.own_tools import OwnTools

            finder = self._finder() if self.setup.search_paths else None
            shaping = self.pipeline.shaping
            self._methods.own_tools = OwnTools(names, finder, shaping, lambda: self.registry.states.catalog)
        if self.finder:
            self.finder.configure(self.setup.embeddings)
            if catalog := self.registry.states.catalog:
                self.finder.follow(catalog)

    def _finder(self) -> "Search":
        from bundlegate.catalog.search.finder import Search

        self.finder = self.finder or Search()
        return self.finder

    def _retire(self, bundle_id: str, source: Source) -> None:
        if isinstance(source, RelayingSource):
            source.on_change = lambda _: None
        if serving := self.registry.states.entries[bundle_id].serving:  # their failures were another address's
            self.pipeline.breakers.keep_only(lambda name: name not in serving.placed.by_name)
        self._retired[source] = bundle_id
        asyncio.get_running_loop().call_later(_RETIREMENT_POLL_SECONDS, self._close_if_idle, source)

    def _close_if_idle(self, source: Source) -> None:
        if self.pipeline.backends[source].users:
            asyncio.get_running_loop().call_later(_RETIREMENT_POLL_SECONDS, self._close_if_idle, source)
        elif self._retired.pop(source, None):
            del self.pipeline.backends[source]
            self._close(source)

    def _close(self, source: Source) -> None:
        self._closings.add(closing := asyncio.create_task(source.close()))
        closing.add_done_callback(self._closings.discard)

    def _open(self, sources: dict[str, Source]) -> None:
        for bundle_id, source in sources.items():
            source.open()
            if isinstance(source, RelayingSource):
                source.on_change = self._change_listener(bundle_id)

    def _pipeline(self, previous: Pipeline | None) -> Pipeline:
        setup = self.setup
        return Pipeline(
            setup.config,
            setup.sources,
            self.budget,
            self.usage,
            setup.rate_limits,
            setup.guards,
            setup.user_auth,
            setup.stores,
            self._tracing,
            previous,
        )

    def _app(self, setup: Setup) -> Any:
        pages = []
        if setup.login:
            from bundlegate.gateway.pages.routes import page_routes

            folder = pages_folder(setup.config)
            pages = page_routes(folder, lambda: self.setup.login, lambda headers: self._methods.access.check(headers))
        return public_app(setup.resources, self._endpoint, lambda: self.ready, self._key_set, pages)

    def _key_set(self) -> bytes | None:
        keys = self.setup.user_auth.signing_keys if self.setup.user_auth else None
        return keys.key_set if keys else None

    def _keep_keys_fresh(self) -> None:
        if self._key_refresh:
            self._key_refresh.cancel()
        if keys := self.setup.issuer_keys:
            keys.on_change = self.streams.judge_again  # A stream must not outlast the key that signed its token.
            self._key_refresh = asyncio.create_task(keys.keep_fresh())

    def _change_listener(self, bundle_id: str) -> Callable[[str | None], None]:
        """Returns what an MCP source calls when its server announces a change.

        The bundle is fetched again. If its lists turn out unchanged, the announcement is still passed on to clients.
        """

        def repeat(what: str) -> None:
            if serving := self.registry.states.entries[bundle_id].serving:
                self.streams.repeat(what, partial(is_in_sight, serving.placed))

        repeats = {what: partial(repeat, what) for what in ALL_LISTS}
        return lambda what: self.registry.refresh_soon(bundle_id, repeats.get(what or ""))

    def _on_catalog_change(self, changes: Changes) -> None:
        catalog = self.registry.states.catalog
        assert catalog
        others = catalog.offers.listings
        lists = {
            "tools": (catalog.listings,),
            "prompts": (others["prompt"],),
            "resources": (others["resource"], others["template"]),
        }
        self.streams.announce(lists)
        self.pipeline.breakers.keep_only(catalog.tools.__contains__)
        gone = (*changes.dropped, *changes.withdrawn, *(old for old, _ in changes.adopted if old))
        self.usage.keep_only(catalog.tools, self.registry.states.entries, (tool for old in gone for tool in old.tools))
        unserved = (names for each in catalog.bundles for names in (each.bundle.not_included, each.bundle.disabled))
        self.usage.known_names = KnownNames(catalog.tools, *unserved, self.usage.removed)
        if self.finder and self.setup.search_paths:
            self.finder.follow(catalog)
        for dropped in changes.dropped:
            self.advisor.forget(dropped.id)
        for replaced, adopted in changes.adopted:
            self.advisor.note(adopted.bundle)
            if replaced:
                self.history.note(replaced, adopted.bundle, is_reload=changes.is_reload)


def _tracing() -> "Tracing | None":
    exporter = os.environ.get("OTEL_TRACES_EXPORTER")
    endpoint = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    if not (exporter or endpoint) or exporter == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    try:
        from bundlegate.gateway.telemetry.tracing import Tracing
    except ImportError:
        log("warning", "tracing_unavailable", error="OTEL_ variables are set, but the extra otel is not installed")
        return None
    return Tracing()
