"""The errors that say why another service gave no reply. No message holds an address, so a caller may see it."""

import socket
import ssl
from collections.abc import Iterator

_NAME_MISMATCHES = (62, 64)  # X509_V_ERR_HOSTNAME_MISMATCH and X509_V_ERR_IP_ADDRESS_MISMATCH


class UpstreamError(Exception):
    """No usable reply arrived."""


class NoConnectionError(UpstreamError):
    """Nothing was sent."""


class DroppedError(UpstreamError):
    """The connection was lost after the request may have been delivered."""


class TooLargeError(UpstreamError):
    pass


def not_connected(error: BaseException, *, to_proxy: bool = False) -> NoConnectionError:
    if tls := _tls_reason(error):
        return NoConnectionError(f"the TLS handshake failed: {tls}")
    if any(isinstance(cause, socket.gaierror | UnicodeError) for cause in _causes(error)):
        return NoConnectionError(f"{'the proxy' if to_proxy else 'the service'}'s host name was not found")
    return NoConnectionError("no connection could be made" + (" to the proxy" if to_proxy else ""))


def refused_by_proxy(status: int | str) -> NoConnectionError:
    return NoConnectionError(f"the proxy refused the connection (HTTP {status})")


def dropped(error: BaseException) -> DroppedError:
    # In TLS 1.3 a service judges our certificate only after our side of the handshake has ended.
    tls = _tls_reason(error)
    return DroppedError(f"TLS failed: {tls}" if tls else "the connection was dropped or the reply was cut short")


def not_http() -> UpstreamError:
    return UpstreamError("the reply was not valid HTTP")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _tls_reason(error: BaseException) -> str | None:
    """Returns OpenSSL's reason for a failure of TLS, in other words where OpenSSL's would name the host."""
    for cause in _causes(error):
        if code := getattr(cause, "verify_code", None):
            if code in _NAME_MISMATCHES:
                return "its certificate is for another host name"
            return f"its certificate is not trusted ({getattr(cause, 'verify_message', code)})"
        if isinstance(cause, ssl.SSLError) and (reason := getattr(cause, "reason", None)):
            return str(reason).lower().replace("_", " ")
    return None
