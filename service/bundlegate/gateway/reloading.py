"""Reloads the configuration on SIGHUP, and when one of its files has changed and then stopped changing."""

import asyncio
import contextlib
import hashlib
import os
import stat
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from bundlegate.config.files import FileStamps, is_being_written, named_files, read_file, stamp_of, stamps_of
from bundlegate.config.loading import parse_config
from bundlegate.config.lost_restrictions import restriction_cut_off
from bundlegate.config.restarts import as_far_as_reloadable
from bundlegate.core.errors import ConfigError
from bundlegate.core.logs import log, log_exception
from bundlegate.gateway.registry.config_edits import ConfigEdit, RemovedBundle, edit_between
from bundlegate.gateway.registry.state import BundleState
from bundlegate.gateway.replica import Gateway
from bundlegate.sources.kinds import overlay_of
from bundlegate_contract.config_schema import Auth, Config

_POLL_SECONDS = 0.5
_WRITER_POLL_SECONDS = 0.1
_WRITER_TIMEOUT_SECONDS = 10
_MAX_ERRORS = 50
_Overlays = dict[str, tuple[tuple[int, ...], bytes]]
"""Maps the path of each overlay to its device and inode, and to its text."""


class Reloader:
    def __init__(self, file: BinaryIO, overrides: Mapping[str, Any]) -> None:
        """Reads the file. `overrides` are settings from the command line."""
        self._overrides = overrides
        self.written: dict[str, str] = {}
        """Maps each text that has read a variable to that text as the file has it.

        Earlier versions stay in it, since a guard of theirs may still be in force.
        """
        self._path: str | None = None
        self._stamps: FileStamps = {}
        """The stamps of the files when they were last read, whether or not that version was applied."""
        with contextlib.suppress(OSError):  # A stream may have no file descriptor.
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode) and Path(file.name).is_file():
                _wait_for_writers([file.name])
                self._path, self._stamps = file.name, {file.name: stamp_of(os.fstat(file.fileno()))}
        self.text = file.read()
        self._asked = asyncio.Event()
        self._text_in_force = self.text
        self._inode = self._inode_in(self._stamps)
        """The device and inode of the file that is in force."""
        self._confirmed: bytes | None = None
        """The text at the last SIGHUP. It is trusted to be complete, even when its reload is tried again later."""
        self._overlays_in_force: _Overlays = {}
        self._confirmed_overlays: _Overlays = {}
        self._tried_at = time.monotonic()

    def first_config(self) -> Config:
        """Raises ConfigError."""
        config = parse_config(self.text, os.environ, self._overrides, self.written)
        _wait_for_writers(named_files(config))
        self._stamps = stamps_of(named_files(config)) | self._stamps
        self._overlays_in_force = _overlays_of(config)
        return config

    def ask(self) -> None:
        self._asked.set()

    async def keep_current(self, gateway: Gateway) -> None:
        _report(gateway, digest=hashlib.sha256(self.text).hexdigest())
        seen, reload = self._stamps, None
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._asked.wait(), _POLL_SECONDS)
                is_asked = self._asked.is_set()
                self._asked.clear()
                before, seen = seen, await asyncio.to_thread(stamps_of, list(self._stamps))
                stable = {path: mark for path, mark in seen.items() if is_asked or before.get(path) == mark}
                changed = {path for path, mark in stable.items() if self._stamps.get(path, mark) != mark}
                # A change of the main file may revoke access, so it does not wait for the other files to be stable.
                has_changed = is_asked or self._path in changed or (bool(changed) and stable == seen)
                is_idle = reload is None or reload.done()
                if has_changed or (is_idle and stable == seen and self._is_retry_due(gateway)):
                    await _stop(reload)  # The earlier reload could grant what the files no longer do.
                    self._stamps = self._stamps | stable
                    await self._wait_until_written([self._path] if self._path else [])
                    reload = asyncio.create_task(self._reload(gateway, has_changed=has_changed, is_asked=is_asked))
        finally:
            await _stop(reload)

    def _is_retry_due(self, gateway: Gateway) -> bool:
        """A refused reload is retried, because a certificate, an issuer or a source may have recovered since."""
        seconds = max(gateway.config.refresh_interval_millis / 1000, _POLL_SECONDS)
        return bool(gateway.config_status.errors) and time.monotonic() > self._tried_at + seconds

    async def _wait_until_written(self, paths: list[str]) -> None:
        """Waits until no program has the files open for writing, or until they have not changed for ten seconds."""
        deadline = time.monotonic() + _WRITER_TIMEOUT_SECONDS
        while await asyncio.to_thread(lambda: any(map(is_being_written, paths))):
            if (stamps := self._stamps | await asyncio.to_thread(stamps_of, paths)) != self._stamps:
                self._stamps, deadline = stamps, time.monotonic() + _WRITER_TIMEOUT_SECONDS
            elif time.monotonic() > deadline:
                break
            await asyncio.sleep(_WRITER_POLL_SECONDS)

    async def _reload(self, gateway: Gateway, *, has_changed: bool, is_asked: bool) -> None:
        running, entries = gateway.config, gateway.registry.states.entries
        try:
            text, wanted, stamps = await asyncio.to_thread(self._read)
            self._stamps = {path: self._stamps.get(path, mark) for path, mark in stamps.items()}
            if self._path and stamps[self._path] != self._stamps[self._path]:
                return  # The file has changed again, which the next poll will notice.
            self._confirmed = text if is_asked else self._confirmed
            digest = hashlib.sha256(text).hexdigest()
            # The accepted Host headers depend on the listening address, which only a restart can change.
            await self._revoke(gateway, wanted.model_copy(update={"host": running.host}), digest)
            config, needs_restart = as_far_as_reloadable(running, wanted)
            if text != self._confirmed:
                _require_restrictions(running, config)
                # A file that was renamed into place is complete. Only one that was rewritten in place can be cut short.
                if self._inode_in(stamps) == self._inode:
                    await asyncio.to_thread(_require_end, self._text_in_force, text)
            gateway.take_admin_token(config)
            await self._wait_until_written(named_files(config))
            overlays = await asyncio.to_thread(_overlays_of, config)
            self._confirmed_overlays = overlays if is_asked else self._confirmed_overlays
            await asyncio.to_thread(self._require_whole, overlays)
            if not await gateway.reload(config, lambda: stamps_of(self._stamps) == self._stamps):
                return
        except ConfigError as error:
            errors = str(error).splitlines()[:_MAX_ERRORS]
        except Exception as error:
            log_exception("reload_failed", error)
            errors = ["An internal error; see the log."]
        else:
            self._text_in_force, self._inode, self._overlays_in_force = text, self._inode_in(stamps), overlays
            self._confirmed_overlays = {}
            _report(gateway, digest=digest, loaded_at=datetime.now(UTC), reloads=gateway.config_status.reloads + 1)
            ends_refusal = bool(gateway.config_status.errors)
            _report(gateway, errors=[], pending_digest=None, needs_restart=needs_restart)
            _note_edit(gateway, running, entries, digest, ends_refusal)
            if needs_restart:
                log("warning", "restart_needed", keys=needs_restart)
            return
        finally:
            self._tried_at = time.monotonic()
        if has_changed or errors != gateway.config_status.errors:
            pending = gateway.config_status.pending_digest
            log("error", "config_refused", errors=errors, pendingDigest=pending)
            gateway.history.edits.append(ConfigEdit(time.time(), errors=errors, is_partly_applied=bool(pending)))
        _report(gateway, errors=errors)

    def _require_whole(self, overlays: _Overlays) -> None:
        """Raises ConfigError if an overlay may have been cut short, which would serve what its last actions remove."""
        for path, (inode, text) in overlays.items():
            old_inode, before = self._overlays_in_force.get(path, (None, text))
            if inode == old_inode and text != before and (inode, text) != self._confirmed_overlays.get(path):
                _require_end(before, text, f"The overlay {path}")

    async def _revoke(self, gateway: Gateway, config: Config, digest: str) -> None:
        await gateway.revoke(config)
        pending = None if digest == gateway.config_status.digest else digest
        if pending and pending != gateway.config_status.pending_digest:
            log("info", "config_pending", digest=digest)
        _report(gateway, pending_digest=pending)

    def _inode_in(self, stamps: FileStamps) -> tuple[int, ...]:
        return stamps.get(self._path or "", ())[:2]

    def _read(self) -> tuple[bytes, Config, FileStamps]:
        """Reads the configuration again. If it came from a pipe, only the files that it names are read again."""
        text = read_file(self._path, "The configuration") if self._path else self.text
        wanted = parse_config(text, os.environ, self._overrides, self.written)
        stamps = stamps_of([*filter(None, [self._path]), *named_files(wanted)])
        return text, wanted, stamps


def _report(gateway: Gateway, **changes: Any) -> None:
    gateway.config_status = gateway.config_status.model_copy(update=changes)


def _overlays_of(config: Config) -> _Overlays:
    """Raises ConfigError."""
    read = (overlay_of(each, f"bundles[{index}].overlay", config.limits) for index, each in enumerate(config.bundles))
    return {each.path: (stamps_of([each.path])[each.path][:2], each.text) for each in read if each}


def _wait_for_writers(paths: list[str]) -> None:
    """Waits for unfinished files at the start, when there is no earlier version to show that one is cut short."""
    deadline = time.monotonic() + _WRITER_TIMEOUT_SECONDS
    while any(map(is_being_written, paths)) and time.monotonic() < deadline:
        time.sleep(_WRITER_POLL_SECONDS)


async def _stop(task: asyncio.Task[None] | None) -> None:
    if task:
        task.cancel()
        await asyncio.wait([task])


def _require_restrictions(old: Config, new: Config) -> None:
    """Raises ConfigError if `auth` or `access` has vanished, since a half-written file can still be valid YAML."""
    if isinstance(old.auth, Auth) and new.auth is None:
        key, remedy = "auth", "write `auth: none`"
    elif old.access and not new.access and isinstance(new.auth, Auth):
        key, remedy = "access", 'give it the rule `{tools: ["*"], scopes: []}`'
    else:
        return
    raise ConfigError(f"{key} is gone, so the file may have been cut short. If that is meant, {remedy} or send SIGHUP.")


def _require_end(before: bytes, text: bytes, subject: str = "The file") -> None:
    """Raises ConfigError if the new text stops in the middle of a setting that restricts callers."""
    if key := restriction_cut_off(before, text):
        remedy = "If that is meant, end the file with a line of three dots (...) or send SIGHUP."
        raise ConfigError(f"{subject} now ends before the whole of {key}, so it may have been cut short. {remedy}")


def _note_edit(
    gateway: Gateway, old: Config, old_entries: Mapping[str, BundleState], digest: str, ends_refusal: bool
) -> None:
    """Logs a reload that has been applied, and adds it to the console's history if it has changed anything."""
    gone = [id_ for id_ in old_entries if id_ not in gateway.registry.states.entries]
    removed = []
    for id_, stats in gateway.usage.view().by_bundle(gone).items() if gone else ():
        entry = old_entries[id_]
        tools = len(entry.serving.bundle.tools) if entry.serving else 0
        incidents = [
            each.model_copy(update={"ended_at": each.ended_at or datetime.now(UTC)}) for each in entry.incidents
        ]
        removed.append(RemovedBundle(id_, tools, stats.calls, stats.errors, incidents))
    edit = edit_between(old, gateway.config, removed, time.time())
    facts = {"keys": edit.keys, "added": edit.added, "removed": gone, "changed": list(edit.changed)}
    log("info", "config_reloaded", digest=digest, **facts)
    if edit.keys or ends_refusal:
        gateway.history.edits.append(edit._replace(ends_refusal=ends_refusal))
