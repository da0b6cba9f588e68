"""Finds text that looks like a credential, and keeps it out of reports."""

import re
from collections.abc import Iterator
from typing import Any

from bundlegate.findings import Finding, Place
from bundlegate.jsontext import Path

_ISSUED = {
    "a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?s:.*)",
    "an AWS access key": r"A[KS]IA[0-9A-Z]{16}\b",
    "a GitHub token": r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}",
    "a GitLab token": r"glpat-[\w-]{20,}",
    "a Slack token": r"xox[abeprs]-[\w-]{10,}|hooks\.slack\.com/services/T[\w/]{20,}",
    "an API key": r"sk-(?=[\w-]{0,80}[0-9A-Z])[\w-]{20,}|[sr]k_live_\w{16,}|AIza[\w-]{35}",
    "a JSON Web Token": r"eyJ[\w-]{10,2000}\.eyJ[\w-]{10,}\.[\w-]*",
}
_SECRET_NAME = (
    r"(?:passw(?:or)?d|secret|(?:api|access|private|secret)[_-]?key|(?:access|auth|api|refresh|private)[_-]?token"
    r"|(?<![\w-])token|authorization)"
)
# These have no shape of their own, so the secret is the last group, and a placeholder there is let through.
_IN_CONTEXT = {
    "a password in a URL": r"://[^\s/:@]{0,100}:([^\s/@]{1,200})@",
    "an Authorization header": r"\b(?:bearer|basic) (?=[\w.~+/-]{0,80}[0-9=])([\w.~+/-]{16,}=*)",
    "a key or a password": _SECRET_NAME + r"[\"']? ?[=:] ?[\"']?(?=[^\s&\"']{0,80}\d)([^\s&\"']{8,})",
}
# Not inside a word, but after the escapes that a message or a JSON Pointer puts before it.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]|~[01]))"
_PATTERNS = {
    **{kind: re.compile(f"{_START}(?:{pattern})", re.ASCII) for kind, pattern in _ISSUED.items()},
    **{kind: re.compile(pattern, re.ASCII | re.IGNORECASE) for kind, pattern in _IN_CONTEXT.items()},
}
# Every pattern needs one of these in the lower-cased text. Looking for them first spares most prose ten searches.
_CLUE = re.compile(
    r"key|a[ks]ia|gh._|github_pat|glpat|xox|slack|sk-|k_live|aiza|eyj|@|bearer|basic|passw|secret|token|authorization"
)
_NAMES_A_SECRET = re.compile(_SECRET_NAME + "$", re.IGNORECASE)
_OPAQUE = re.compile(r"(?=.*\d)[!-~]{8,}")
_PLACEHOLDER = re.compile(r"^[<{$%\[]|\*\*\*|xxx|\.\.\.|^your|^(?:pass|password|pwd?|secret|token)$", re.IGNORECASE)
_ADVICE = "Remove it, and revoke it."


def credentials(value: Any, at: Place, path: Path = ()) -> Iterator[Finding]:
    if isinstance(value, dict):
        for key, member in value.items():
            if kind := _kind_in(key):
                yield at.warning("credential", (*path, key), f"has a name that looks like {kind}. {_ADVICE}")
            yield from credentials(member, at, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from credentials(item, at, (*path, index))
    elif isinstance(value, str) and not value.startswith("data:image/"):
        kind = _kind_in(value) or ("a key or a password" if _fills_secret_field(value, path) else None)
        if kind:
            yield at.warning("credential", path, f"holds what looks like {kind}. {_ADVICE}")


def redacted(text: str) -> str:
    if _CLUE.search(text.lower()):
        for pattern in _PATTERNS.values():
            text = pattern.sub(_without_secret, text)
    return text


def _without_secret(match: re.Match[str]) -> str:
    if _is_placeholder(match):
        return match[0]
    start, end = match.span(match.lastindex or 0)
    return f"{match.string[match.start() : start]}(redacted){match.string[end : match.end()]}"


def _kind_in(text: str) -> str | None:
    if _CLUE.search(text.lower()):
        for kind, pattern in _PATTERNS.items():
            if not all(map(_is_placeholder, pattern.finditer(text))):
                return kind
    return None


def _is_placeholder(match: re.Match[str]) -> bool:
    return bool(match.lastindex and _PLACEHOLDER.search(match[match.lastindex]))


def _fills_secret_field(value: str, path: Path) -> bool:
    names = path[-2:-1] if path[-1:] in (("default",), ("const",)) else path[-1:]
    return bool(
        _OPAQUE.fullmatch(value)
        and any(_NAMES_A_SECRET.search(str(name)) for name in names)
        and not _PLACEHOLDER.search(value)
    )
