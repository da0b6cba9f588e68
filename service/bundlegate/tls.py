"""A private CA and a client certificate, from files that the platform may replace."""

import contextlib
import ssl
from pathlib import Path

from bundlegate.config import ConfigError
from bundlegate.logs import log
from bundlegate_contract.config_schema import Tls


class TlsFiles:
    def __init__(self, tls: Tls, key: str) -> None:
        """`key` is the setting's place in the configuration. Raises ConfigError."""
        self._tls = tls
        self._key = key
        self._stamps = self._modified()
        self._context = self._load()

    def context(self) -> ssl.SSLContext:
        """For a new connection. A replacement that cannot be read leaves the last good certificates in use."""
        if (stamps := self._modified()) != self._stamps:
            self._stamps = stamps
            try:
                self._context = self._load()
            except ConfigError as error:
                log("warning", "tls_reload_failed", error=str(error))
        return self._context

    def _modified(self) -> list[int]:
        stamps = []
        for name in filter(None, (self._tls.ca_file, self._tls.cert_file, self._tls.key_file)):
            with contextlib.suppress(OSError, ValueError):
                stamps.append(Path(name).stat().st_mtime_ns)
        return stamps

    def _load(self) -> ssl.SSLContext:
        tls, setting = self._tls, "caFile"
        try:
            context = ssl.create_default_context(cafile=tls.ca_file)
            if tls.cert_file:
                setting = "certFile or keyFile"
                context.load_cert_chain(tls.cert_file, tls.key_file, password="")  # None would ask on the terminal
        except ssl.SSLError:
            problem = "is not PEM, or has a key that is missing, encrypted or another certificate's"
            raise ConfigError(f"{self._key}.{setting} {problem}.") from None
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", "it is not a path")
            raise ConfigError(f"{self._key}.{setting} cannot be read: {reason}.") from None
        return context
