"""The secrets in a bundle's headers, which a service may quote and a model must not see."""

import base64
import re
from collections.abc import Iterable

from bundlegate import jsontext

_BETWEEN_WORDS = re.compile(r"[^A-Za-z]+|(?<=[a-z])(?=[A-Z])")
# The first kind also ends a compound, such as `appkey`.
_NAMES_A_SECRET = re.compile(
    r"(?:key|token|secret|passw(?:or)?d|pwd|credential|cookie|signature|session(?:id)?)s?\b"
    r"|\b(?:o?auth(?:[nz]|code|ori[sz]ation|entication)?|pass(?:phrase|code)?)\b"
)
_NAMES_A_SETTING = re.compile(r"\b(?:type|mode|enabled|method|scheme|version)$")
_MAY_NAME_A_LABEL = re.compile(r"\b(?:tenant|project|partition|routing|shard|cache) key$")
_LABEL = re.compile(r"[^\W\d]+(?:-\w+)*")
_MIN_SECRET_LENGTH = 4
_MIN_CREDENTIAL_LENGTH = 12
# Long, and neither a word nor a name such as seoul-branch-01 or 2024-01-01.
_OPAQUE = re.compile(r"[A-Za-z0-9+/]{20}|(?=[A-Za-z0-9]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{12}")
_MAY_BE_ESCAPED = re.compile(r"[^A-Za-z0-9_-]")
_HIDDEN = b"[secret]"


class _Secret:
    def __init__(self, word: str) -> None:
        # A search for its longest plain part spares most bodies the slower pattern.
        self._clue = max(_MAY_BE_ESCAPED.split(word), key=len).encode()
        self._pattern = re.compile(_MAY_BE_ESCAPED.sub(_spellings, word).encode())

    def hidden_in(self, body: bytes) -> bytes:
        return self._pattern.sub(_HIDDEN, body) if self._clue in body else body


class Secrets:
    def __init__(self, headers: Iterable[tuple[str, str]] = ()) -> None:
        self._suspected: list[_Secret] = []
        self._certain: list[_Secret] = []
        words = [(name, word) for name, value in headers for word in _words_in(name, value)]
        # The longest first, since one secret may be a part of another.
        for name, word in sorted(words, key=lambda pair: -len(pair[1])):
            is_named = _is_named(name, word)
            if (is_named and len(word) >= _MIN_SECRET_LENGTH) or _OPAQUE.search(word):
                self._suspected.append(_Secret(word))
                # A cookie may well hold a tenant's name.
                if is_named and len(word) >= _MIN_CREDENTIAL_LENGTH and name.lower() != "cookie":
                    self._certain.append(self._suspected[-1])

    def hidden_in_error(self, text: str) -> str:
        for secret in self._suspected:
            text = secret.hidden_in(text.encode()).decode()
        return text

    def hidden_in_data(self, body: bytes) -> bytes:
        """Only what is a credential beyond doubt, since a short key or a random id can be honest data too."""
        for secret in self._certain:
            body = secret.hidden_in(body)
        return body

    def hidden_in_text(self, text: str) -> str:
        return self.hidden_in_data(text.encode()).decode()


def _is_named(header: str, word: str) -> bool:
    name = _BETWEEN_WORDS.sub(" ", header).lower()
    return bool(
        _NAMES_A_SECRET.search(name)
        and not _NAMES_A_SETTING.search(name)
        and not (_MAY_NAME_A_LABEL.search(name) and _LABEL.fullmatch(word))
        and word.lower() not in ("true", "false", "null")
    )


def _spellings(found: re.Match[str]) -> str:
    """Of one character in JSON, a URL or HTML, also twice over. Each encoder has its own choice of what to escape."""
    character = found[0]
    in_json = jsontext.encode(character).decode()[1:-1].replace("/", "\\/")
    escapes = [
        "".join(rf"\\{{1,2}}u{unit}" for unit in character.encode("utf-16-be").hex(" ", 2).split()),
        "".join(f"%(?:25)?{byte:02x}" for byte in character.encode()),
        f"&#(?:0?{ord(character)}|x{ord(character):x});",
    ]
    if in_json != character:
        escapes.append(r"\\{0,2}" + re.escape(in_json))
    return f"(?:(?i:{'|'.join(escapes)})|{re.escape(character)})"


def _words_in(name: str, value: str) -> list[str]:
    """Of "Bearer abc" or "a=abc; b=def", a service may quote just one word, and of "Basic …" what it decodes."""
    if name.lower() == "cookie":
        return [pair.partition("=")[2] for pair in value.split(";")]
    words = value.split()[-1:]
    if value.lower().startswith("basic "):
        try:
            user, _, password = base64.b64decode(words[0] + "==").decode().partition(":")
        except ValueError:
            return words
        words.append(password or user)  # an API key is often sent as the user
    return words
