"""The secrets in a bundle's headers, which a service may quote and a model must not see."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from bundlegate import jsontext

_NAMES_A_SECRET = re.compile("auth|key|token|secret|pass|pwd|credential|cookie|signature|session", re.I)
_MIN_SECRET_LENGTH = 4
_MIN_CREDENTIAL_LENGTH = 12
# Long, and neither a word nor a name such as seoul-branch-01 or 2024-01-01.
_OPAQUE = re.compile(r"[A-Za-z0-9+/]{20}|(?=[A-Za-z0-9]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{12}")
_HIDDEN = "[secret]"


class Secrets:
    def __init__(self, headers: Iterable[tuple[str, str]] = ()) -> None:
        self._suspected: list[str] = []
        self._certain: list[bytes] = []
        for name, value in headers:
            is_named = _NAMES_A_SECRET.search(name)
            for word in _words_in(name, value):
                spellings = _spellings(word)
                if (is_named and len(word) >= _MIN_SECRET_LENGTH) or _OPAQUE.search(word):
                    self._suspected += spellings
                # A cookie may well hold a tenant's name.
                if is_named and len(word) >= _MIN_CREDENTIAL_LENGTH and name.lower() != "cookie":
                    self._certain += (spelling.encode() for spelling in spellings)

    def hidden_in_error(self, text: str) -> str:
        for secret in self._suspected:
            text = text.replace(secret, _HIDDEN)
        return text

    def hidden_in_data(self, body: bytes) -> bytes:
        """Only what is a credential beyond doubt, since a short key or a random id can be honest data too."""
        for secret in self._certain:
            body = body.replace(secret, _HIDDEN.encode())
        return body

    def hidden_in_text(self, text: str) -> str:
        return self.hidden_in_data(text.encode()).decode()


def _spellings(word: str) -> list[str]:
    """In JSON, where PHP escapes a slash too, and in a URL."""
    in_json = jsontext.encode(word).decode()[1:-1]
    return list(dict.fromkeys([in_json.replace("/", "\\/"), in_json, quote(word, safe=""), word]))


def _words_in(name: str, value: str) -> list[str]:
    """Of "Bearer abc" or "a=abc; b=def", a service may quote just one word."""
    return value.split()[-1:] if name.lower() != "cookie" else [pair.partition("=")[2] for pair in value.split(";")]
