"""Puts the parts of one gateway together, and starts and stops them."""

from bundlegate.changes.history import History
from bundlegate.endpoint import Endpoint
from bundlegate.forwarding import Forwarder
from bundlegate.gate import Authenticator, Doorway
from bundlegate.ledger import Changes
from bundlegate.methods import Methods
from bundlegate.registry import Registry
from bundlegate.sources import ManifestSource
from bundlegate.streams import Streams
from bundlegate.upstream import Upstream
from bundlegate_contract.config_schema import Auth, Config


class Gateway:
    """Must be made on the event loop that runs it."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.draining = False
        self._redis = store = None
        if config.redis_url:
            from bundlegate import redis_store  # redis-py is slow to import, and most gateways need none

            self._redis = redis_store.connect(config.redis_url)
            store = redis_store.RedisStore(self._redis, config)
        self._upstreams = {bundle.id: Upstream() for bundle in config.bundles}
        sources = {
            b.id: ManifestSource(
                b.manifest_url,
                b.headers,
                config.manifest_timeout_millis,
                config.limits,
                self._upstreams[b.id],
            )
            for b in config.bundles
        }
        self.streams = Streams()
        self.history = History(config.limits)
        self.registry = Registry(config, sources, store, self._changed)
        forwarders = {bundle.id: Forwarder(bundle, config, self._upstreams[bundle.id]) for bundle in config.bundles}
        self.endpoint = Endpoint(
            config.limits,
            Doorway(config.host, config.allowed_hosts, config.allowed_origins),
            Authenticator(config.auth if isinstance(config.auth, Auth) else None),
            Methods(config, self.registry, forwarders),
            self.streams,
        )

    @property
    def ready(self) -> bool:
        return self.registry.ledger.catalog is not None and not self.draining

    def start(self) -> None:
        self.registry.start()

    def drain(self) -> None:
        """Turns unready and ends the streams, which would otherwise hold up the shutdown."""
        self.draining = True
        self.streams.close()

    async def stop(self) -> None:
        await self.registry.stop()
        await self.history.stop()
        for upstream in self._upstreams.values():
            await upstream.close()
        if self._redis:
            await self._redis.aclose()

    def _changed(self, changes: Changes) -> None:
        if changes.list_changed:
            self.streams.announce()
        for replaced, adopted in changes.adopted:
            if replaced:
                self.history.note(replaced, adopted.bundle)
