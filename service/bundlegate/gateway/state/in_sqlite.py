"""The store's database in an SQLite file, or in memory."""

import asyncio
import contextlib
import os
import sqlite3
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from bundlegate.core.errors import ConfigError
from bundlegate.gateway.state.store import TIMEOUT_SECONDS, Health, StoreFullError, Swap

Answer = TypeVar("Answer")
_TABLES = """
CREATE TABLE IF NOT EXISTS entries (
    collection TEXT NOT NULL, key TEXT NOT NULL, expires_at REAL NOT NULL, value BLOB NOT NULL,
    PRIMARY KEY (collection, key)
);
CREATE INDEX IF NOT EXISTS by_expiry ON entries (expires_at);
"""
_LOCK_SECONDS = 1


class SqliteDatabase:
    """It closes once nothing refers to it, so a call that began before a reload can still finish with it."""

    def __init__(self, file: str | None) -> None:
        """Raises ConfigError."""
        self.file = file
        self._thread = ThreadPoolExecutor(1, "store")  # a write waits for the disk
        self.health = Health()
        try:
            self._open()
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(f"state.file cannot be used: {_cause_of(error)}.") from None

    async def get(self, collection: str, key: str) -> bytes | None:
        return await self._run(_get, collection, key)

    async def items(self, collection: str) -> dict[str, bytes]:
        return await self._run(_items, collection)

    async def swap(self, swap: Swap) -> bool:
        return await self._run(_swap, swap)

    async def _run(self, work: Callable[..., Answer], *args: Any) -> Answer:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                answer = await asyncio.wrap_future(self._thread.submit(self._on_thread, work, args))
        except (OSError, sqlite3.Error) as error:
            raise self.health.failed(_cause_of(error)) from None
        self.health.answered()
        return answer

    def _on_thread(self, work: Callable[..., Answer], args: tuple[Any, ...]) -> Answer:
        try:
            return work(self._db if self._close.alive else self._open(), *args)
        except sqlite3.Error:
            if self.file:  # A connection never recovers from a file that was deleted or replaced.
                self._close()
            raise

    def _open(self) -> sqlite3.Connection:
        # The absolute path keeps SQLite from giving a name such as :memory: its own meaning.
        path = self.file and os.path.abspath(self.file)  # noqa: PTH100
        if path:
            with contextlib.suppress(FileExistsError):  # SQLite would let everybody read it
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        self._db = sqlite3.connect(
            path or ":memory:", timeout=_LOCK_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._close = weakref.finalize(self, self._db.close)
        return self._db.executescript(_TABLES).connection


def _cause_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or f"no answer in {TIMEOUT_SECONDS} s"


def _get(db: sqlite3.Connection, collection: str, key: str) -> bytes | None:
    query = "SELECT value FROM entries WHERE collection = ? AND key = ? AND expires_at > ?"
    row = db.execute(query, (collection, key, time.time())).fetchone()
    return row[0] if row else None


def _items(db: sqlite3.Connection, collection: str) -> dict[str, bytes]:
    query = "SELECT key, value FROM entries WHERE collection = ? AND expires_at > ?"
    return dict(db.execute(query, (collection, time.time())))


def _swap(db: sqlite3.Connection, swap: Swap) -> bool:
    place = swap.collection, swap.key
    with db:
        db.execute("BEGIN IMMEDIATE")
        db.execute("DELETE FROM entries WHERE expires_at <= ?", (time.time(),))
        if _get(db, *place) != swap.old:
            return False
        if swap.new is None:
            db.execute("DELETE FROM entries WHERE collection = ? AND key = ?", place)
            return True
        if swap.old is None:
            _require_room(db, swap)
        db.execute("REPLACE INTO entries VALUES (?, ?, ?, ?)", (*place, time.time() + swap.seconds, swap.new))
        return True


def _require_room(db: sqlite3.Connection, swap: Swap) -> None:
    count = "SELECT count(*) FROM entries WHERE collection = ?"
    if swap.most_in_group is not None and swap.group is not None:
        keys = f"{swap.group}.", f"{swap.group}/"  # the slash comes right after the dot
        if (
            db.execute(f"{count} AND key >= ? AND key < ?", (swap.collection, *keys)).fetchone()[0]
            >= swap.most_in_group
        ):
            raise StoreFullError(in_group=True)
    if swap.most is not None and db.execute(count, (swap.collection,)).fetchone()[0] >= swap.most:
        raise StoreFullError(in_group=False)
