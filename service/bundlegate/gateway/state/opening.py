"""Opens the store that a configuration names."""

import secrets
from typing import TYPE_CHECKING

from bundlegate_contract.config_schema import Config

if TYPE_CHECKING:
    from bundlegate.gateway.registry.redis_client import Client
    from bundlegate.gateway.state.store import Store


class Stores:
    """Opens the store on first use, since a gateway may never have a task, and then starts sooner without it."""

    def __init__(self, config: Config, redis: "Client | None", previous: "Stores | None") -> None:
        """A reload keeps what is stored while the settings name the same database."""
        self._config, self._redis = config, redis
        # Calls that began before a reload may yet open the store in memory, so all configurations share that one.
        self._in_memory: list[Store] = previous._in_memory if previous else []
        self._previous: Store | None = previous.in_use if previous else None
        self.in_use: Store | None = None
        """The store, once something has opened it."""

    def opened(self) -> "Store":
        """Raises ConfigError."""
        self.in_use = self.in_use or self._open()
        self._previous = None
        return self.in_use

    def if_ever_opened(self) -> "Store | None":
        """The store, unless nothing can be in it. A reload leaves the one in memory unopened until it is needed."""
        return self.in_use or next(iter(self._in_memory), None)

    def _open(self) -> "Store":
        from bundlegate.gateway.state.in_sqlite import SqliteDatabase
        from bundlegate.gateway.state.store import Store

        state = self._config.state
        keys = [state.key, *state.previous_keys] if state.key else []
        if keys and self._redis:
            from bundlegate.gateway.state.in_redis import RedisDatabase

            return Store(RedisDatabase(self._redis), keys)
        if keys and state.file:
            earlier = self._previous.database if self._previous else None
            if isinstance(earlier, SqliteDatabase) and earlier.file == state.file:
                return Store(earlier, keys)
            return Store(SqliteDatabase(state.file), keys)
        if not self._in_memory:
            self._in_memory.append(Store(SqliteDatabase(None), [secrets.token_hex(32)]))
        return self._in_memory[0]
