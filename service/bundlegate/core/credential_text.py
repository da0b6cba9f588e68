"""Tells which text is a credential, and takes it out of what is reported.

A token is *recognised* if it has its issuer's exact shape, which refuses a manifest. Anything less sure is a *guess*.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bundlegate.core.possessive import any_number_of


class _Issued(NamedTuple):
    kind: str
    clues: tuple[bytes, ...]
    """Every real token holds one of these. Each ends in a character that is rare in prose."""
    start: str
    exact: str
    """The pattern of what follows the start in a real token."""
    loose: str
    """The pattern of what follows the start in anything that might be a token."""


_ISSUED = [
    _Issued(
        "a private key",
        (b"-----",),
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY",
        r"(?: BLOCK)?-----(?s:.{0,200}?)[A-Za-z0-9+/]{40}",
        any_number_of(r'[^-"{}\[\]]|-(?!----END)') + r"(?:-----END[A-Z ]{0,30}-----)?",
    ),
    _Issued("an AWS access key", (b"AKI",), r"A[KS]IA", r"(?<=AKIA)[0-9A-Z]{16}\b", r"[0-9A-Z]{16}\b"),
    _Issued("a GitHub token", tuple(b"gh%c_" % c for c in b"pousr"), r"gh[pousr]_", r"[^\W_]{20}", r"[^\W_]{20,}"),
    _Issued("a GitHub token", (b"github_pat_",), r"github_pat_", r"[^\W_]{20}", r"\w{20,}"),
    _Issued("a GitLab token", (b"glpat-",), r"glpat-", r"(?![a-z]+[_-][a-z_-]+\b)[\w-]{20}", r"[\w-]{20}[\w.-]*"),
    _Issued("a Slack token", tuple(b"xox%c-" % c for c in b"abeprs"), r"xox[abeprs]-", r"\d[\w-]{15}", r"[\w-]{10,}"),
    _Issued(
        "a Slack token", (b"slack.com/services/",), r"hooks\.slack\.com/services/", r"T\w+/B\w+/\w{20}", r"T[\w/]{20,}"
    ),
    _Issued(
        "an API key",
        (b"sk-",),
        r"sk-",
        r"(?:proj|svcacct|admin|ant)-(?=[\w-]{0,60}[0-9A-Z])[\w-]{40}|[^\W_]{32}",
        r"(?=[\w-]{0,80}[0-9A-Z])[\w-]{20,}|[\w-]{32,}",
    ),
    _Issued("an API key", (b"k_live_",), r"[sr]k_live_", r"[^\W_]{24}", r"\w{16,}"),
    _Issued("an API key", (b"AIz",), r"AIza", r"[\w-]{35}", r"[\w-]{35}"),
    _Issued(
        "a JSON Web Token",
        (b".eyJ",),
        r"eyJ",
        # The sample token of jwt.io, whose subject is 1234567890, does not match.
        r"[\w-]{10,2000}\.eyJ(?!zdWIiOiIxMjM0NTY3ODkwI)[\w-]{10,}\.[\w-]{20}",
        r"[\w-]{10,2000}\.eyJ[\w-]{10,}\.[\w-]*",
    ),
]
SECRET_NAME = (
    r"(?:passw(?:or)?d|secret|(?:api|access|private|secret)[_-]?key|(?:access|auth|api|refresh|private)[_-]?token"
    r"|(?<![\w-])token|authorization)"
)
# These credentials are known only by the text around them. The last group is the secret, and a placeholder there is let
# through.
_IN_CONTEXT = {
    "a password in a URL": ("@", r"://[^\s/:@]{0,100}:([^\s/@]{1,200})@"),
    "a password in a JDBC URL": ("jdbc:", r"jdbc:oracle:\w{1,10}:[^\s/:@]{1,100}/([^\s@]{1,200})@"),
    "an Authorization header": (
        "bearer |basic |kakaoak |authorization",
        r"\b(?:bearer|basic|kakaoak|authorization[\"']? ?: ?[\"']?[a-z][\w-]{1,30}) "
        r"(?=[\w.~+/-]{0,80}[0-9=])([\w.~+/-]{16,}=*)",
    ),
    "a key or a password": (
        r"(?:key|secret|token|passw(?:or)?d|authorization)[\"']? ?[=:]",
        SECRET_NAME + r"[\"']? ?[=:] ?[\"']?(?=[^\s&\"']{0,80}\d)([^\s&\"']{8,})",
    ),
}
# A token does not start inside a word, but it may follow an escape such as \n, ~1 or %20.
_BOUNDARY = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]|~[01])|(?<=%[0-9A-F]{2})|(?<=\\u[0-9a-f]{4}))"
# A message may quote a text in part, and so a token without its end.
_CUT_SHORT = r"[\w./-]{0,2000}…"


class _Search(NamedTuple):
    kind: str
    start: re.Pattern[str]
    """Matches a part of each credential in lower-cased text. It rules a text out many times faster than `whole`."""
    whole: re.Pattern[str]


def _of_issuer(issued: _Issued, rest: str) -> _Search:
    whole = re.compile(f"{_BOUNDARY}{issued.start}(?:{rest})", re.ASCII)
    return _Search(issued.kind, re.compile(issued.start.lower()), whole)


_EXACT = [_of_issuer(each, each.exact) for each in _ISSUED]
_LOOSE = [
    *(_of_issuer(each, f"{each.loose}|{_CUT_SHORT}") for each in _ISSUED),
    *(
        _Search(kind, re.compile(start), re.compile(whole, re.ASCII | re.IGNORECASE))
        for kind, (start, whole) in _IN_CONTEXT.items()
    ),
]
_EXACT_CLUES = [re.escape(clue) for each in _ISSUED for clue in each.clues]
# One pass that stops only at the clues' last characters is several times faster than a search for each.
_EXACT_CLUE = re.compile(
    b"[%b](?:%b)"
    % (re.escape(bytes({clue[-1] for clue in _EXACT_CLUES})), b"|".join(b"(?<=%b)" % clue for clue in _EXACT_CLUES))
)
# Every pattern needs one of these in the lower-cased text. Looking for them first spares most prose all the searches.
_CLUES = [
    *["key", "akia", "asia", *(f"gh{letter}_" for letter in "pousr"), "github_pat", "glpat", "xox", "slack", "sk-"],
    *["k_live", "aiza", "eyj", "@", "bearer", "basic", "passw", "secret", "token", "authorization", "kakaoak"],
]
_CLUE = re.compile("|".join(_CLUES))
_SAMPLE = re.compile(r"xxxxx|00000000|example|your|placeholder|redacted", re.IGNORECASE)
PLACEHOLDER = re.compile(r"^[<{$%\[]|\*\*\*|xxx|\.\.\.|^your|^(?:pass|password|pwd?|secret|token)$", re.IGNORECASE)


def may_hold_token(text: bytes) -> bool:
    """Tells quickly whether `recognised` could find a token in any string of this encoded JSON."""
    return _EXACT_CLUE.search(text) is not None


def may_hold_credential(lowered: str) -> bool:
    """Tells quickly whether `guessed` or SECRET_NAME could match in this text, which may join many strings."""
    return any(clue in lowered for clue in _CLUES)


def _worth_trying(searches: list[_Search], text: str) -> list[_Search]:
    lowered = text.lower()
    return [each for each in searches if each.start.search(lowered)] if _CLUE.search(lowered) else []


def recognised(text: str) -> str | None:
    """Returns in words the kind of token that the text holds, or None."""
    for kind, _, pattern in _worth_trying(_EXACT, text):
        if not all(_SAMPLE.search(match[0]) for match in pattern.finditer(text)):
            return kind
    return None


def guessed(text: str) -> str | None:
    """Returns in words the kind of credential that the text may hold, or None."""
    for kind, _, pattern in _worth_trying(_LOOSE, text):
        if any(not _is_placeholder(match) and match[0][-1] != "…" for match in pattern.finditer(text)):
            return kind
    return None


def spans_in(text: str) -> Iterator[tuple[int, int]]:
    """Yields the start and the end of everything that may be a credential."""
    lowered = text.lower()
    for _, start, pattern in _LOOSE if may_hold_credential(lowered) else ():
        for match in pattern.finditer(text) if start.search(lowered) else ():
            if not _is_placeholder(match):
                yield match.span(match.lastindex or 0)


def redacted(text: str) -> str:
    if _CLUE.search(text.lower()):
        for _, _, pattern in _LOOSE:
            text = pattern.sub(_without_secret, text)
    return text


def _without_secret(match: re.Match[str]) -> str:
    if _is_placeholder(match):
        return match[0]
    start, end = match.span(match.lastindex or 0)
    return f"{match.string[match.start() : start]}(redacted){match.string[end : match.end()]}"


def _is_placeholder(match: re.Match[str]) -> bool:
    return bool(match.lastindex and PLACEHOLDER.search(match[match.lastindex]))
