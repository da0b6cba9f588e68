"""Loads a private CA and a client certificate from files, and loads them again when the files are replaced."""

import contextlib
import ssl
from pathlib import Path

from bundlegate.core.errors import ConfigError
from bundlegate.core.logs import log
from bundlegate_contract.config_schema import Tls


class TlsFiles:
    def __init__(self, tls: Tls, key: str) -> None:
        """`key` is the setting's place in the configuration. Raises ConfigError."""
        self._tls = tls
        self._key = key
        files = {"caFile": tls.ca_file, "certFile": tls.cert_file, "keyFile": tls.key_file}
        self._files = {setting: name for setting, name in files.items() if name}
        self._stamps = self._modified()
        self._context = self._load()

    def context(self) -> ssl.SSLContext:
        """A replacement that cannot be read leaves the last good certificates in use."""
        if (stamps := self._modified()) != self._stamps:
            self._stamps = stamps
            try:
                self._context = self._load()
            except ConfigError as error:
                log("warning", "tls_reload_failed", error=str(error))
        return self._context

    def _modified(self) -> list[tuple[int, int]]:
        stamps = []
        for name in self._files.values():
            with contextlib.suppress(OSError, ValueError):
                status = Path(name).stat()
                stamps.append((status.st_ino, status.st_ctime_ns))  # a copy can keep the old modification time
        return stamps

    def _load(self) -> ssl.SSLContext:
        for setting, name in self._files.items():
            try:
                Path(name).open("rb").close()  # OpenSSL does not say which file it could not open
            except (OSError, ValueError) as error:
                reason = getattr(error, "strerror", "it is not a path")
                raise ConfigError(f"{self._key}.{setting} cannot be read: {reason}.") from None
        tls, problem = self._tls, "caFile holds no PEM certificate"
        try:
            context = ssl.create_default_context(cafile=tls.ca_file)
            if tls.cert_file:
                problem = "certFile or keyFile is not PEM, or the key is missing, encrypted or another certificate's"
                context.load_cert_chain(tls.cert_file, tls.key_file, password="")  # None would ask on the terminal
        except OSError:
            raise ConfigError(f"{self._key}.{problem}.") from None
        return context
