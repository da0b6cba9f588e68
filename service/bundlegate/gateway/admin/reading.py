"""Copies a gateway's state at one moment, on the event loop, so that a thread can render it without locks."""

import time
from dataclasses import replace

from bundlegate.core.logs import backlog
from bundlegate.gateway.registry.state import Copy
from bundlegate.gateway.replica import Gateway


class Reading:
    def __init__(self, gateway: Gateway) -> None:
        setup, catalog = gateway.setup, gateway.registry.states.catalog
        self.now = time.time()
        self.started_at = gateway.started_at
        self.config = gateway.config
        self.written = gateway.written
        self.config_status = gateway.config_status
        self.ready = gateway.ready
        self.draining = gateway.draining
        self.entries = {id_: replace(entry) for id_, entry in gateway.registry.states.entries.items()}
        self.warnings = dict(gateway.advisor.warnings)
        self.usage = gateway.usage.view()
        self.in_flight = gateway.calls_in_flight()
        self.sessions = {id_: source.count_sessions() for id_, source in setup.relaying.items()}
        self.taken_uris = catalog.offers.clashes if catalog else {}
        self.bytes_in_flight = gateway.budget.used
        self.log_backlog = backlog()
        self.open_streams = len(gateway.streams)
        self.open_breakers = frozenset(gateway.pipeline.breakers.open_tools())
        self.unmatched_patterns = catalog.unmatched_patterns if catalog else []
        self.summaries = gateway.history.summaries
        self.edits = list(gateway.history.edits)
        self.store_outage = store.database.health.outage if (store := setup.stores.in_use) else None
        self.issuer_keys = {"keys": len(keys.keys), "error": keys.error} if (keys := setup.issuer_keys) else None
        self.rate_limits_shared = setup.rate_limits.is_shared if setup.rate_limits and self.config.redis_url else None
        self.search = gateway.finder.status() if gateway.finder and setup.search_paths else None

    def copies(self) -> list[Copy]:
        """The copy that each bundle serves, if it has one."""
        return [entry.serving for entry in self.entries.values() if entry.serving]
