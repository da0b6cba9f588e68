"""Which values in a bundle's configuration are credentials.

A wrong yes replaces honest data in a successful reply, and a wrong no leaks. So there are two degrees. A credential is
hidden everywhere, and a value that merely might be one is hidden only in errors and in the log.
"""

import base64
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from bundlegate.credential_text import recognised
from bundlegate_contract.config_schema import BundleConfig

Degree = Literal["credential", "suspected"]

MIN_LENGTH = 4
ORDINARY = re.compile(r".{0,5}|[A-Za-z]{6,11}|[0-9]{6,8}")
"""A password such as "test" or "123456" cannot be told from a reply's own words and numbers."""

_BETWEEN_WORDS = re.compile(r"[^A-Za-z]+|(?<=[a-z])(?=[A-Z])")
# The last word of a name says what the value is: X-Auth-Email holds an address, and TOKEN_URL a URL.
_NAMES_A_CREDENTIAL = re.compile(
    r"(?:token|secret|passw(?:or)?d|pwd|credential|signature|\bauthori[sz]ation|\bpass(?:phrase|code)?|\bpat"
    r"|(?:api|app|access|auth|private|secret|client|consumer|subscription|licen[sc]e|service|master|admin|signing) ?key"
    r")s?(?: value| base| b)?$"  # "base" and "b" are what is left of BASE64 and B64
)
_MAY_NAME_A_CREDENTIAL = re.compile(r"(?:keys?|session(?: ?id)?|\bo?auth(?:[nz]| ?code|entication)?|\bsid)(?: value)?$")
_NAMES_AN_ID = re.compile(
    r"\b(?:tenant|project|space|workspace|issue|org|organi[sz]ation|repo|board|team|object|row|sort|primary|public"
    r"|partition|routing|shard|cache|idempotency) key$"
)
# Letters and digits take turns in a random text. They do not in ENGINEERING2 or seoul-branch-01.
_RANDOM = re.compile(r"(?:[0-9][A-Za-z].*?){2}|(?:[a-z][A-Z].*?){4}")
_LOCATION = re.compile(r"[a-z][a-z0-9+.-]*://\S*|[~.]*(?:/[\w.-]+)+/?")
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_URL_WITH_QUERY = re.compile(r"://[^\s?]*\?([^\s#]+)")
_HEADER_LINE = re.compile(r"([\w-]+): ?(?!//)(.+)")
_SCHEMES = ("bearer", "basic", "token")
_PARAMETER = re.compile(r"""([\w.-]+)["']? ?[=:] ?["']?([^\s;,"'=][^\s;,"']*)""")


def names_a_credential(name: str) -> bool:
    return _NAMES_A_CREDENTIAL.search(_words(name)) is not None


def credentials_of(bundle: BundleConfig) -> Iterator[tuple[str, Degree]]:
    """Each text that the bundle's source can have learnt, and that its replies must not show."""
    marks = {name.lower(): is_secret for name, is_secret in bundle.secrets.items()}
    for name, value in named_values(bundle):
        mark = marks.get(name.lower())
        for inner_name, text in _parts(name, value) if mark is not False else ():
            if len(text) >= MIN_LENGTH and (degree := "credential" if mark else _degree(inner_name, text)):
                yield text, degree


def named_values(bundle: BundleConfig) -> Iterator[tuple[str, str]]:
    """The values that `secrets` can mark, each after its name."""
    given = [*bundle.headers.items(), *bundle.env.items()]
    for override in bundle.overrides.values():
        given += _texts("", override.fixed_arguments)
    words = [part for word in bundle.command or () for part in word.split("=", 1 if word.startswith("-") else 0)]
    for before, word in pairwise(words):
        header = _HEADER_LINE.fullmatch(word)  # as in --header "Authorization: Bearer abc"
        given.append((header[1], header[2]) if header else (before.lstrip("-") if before[:1] == "-" else "", word))
    urls = [bundle.manifest_url, bundle.openapi_url, bundle.mcp_url, bundle.proxy]
    if bundle.oauth:
        given.append(("clientSecret", bundle.oauth.client_secret))
        urls.append(bundle.oauth.token_url)
    yield from given
    for text in filter(None, (*urls, *(value for _, value in given))):
        yield from (("password", unquote(password)) for password in _PASSWORD_IN_URL.findall(text))
        # A + in a key is sent as it is, and the service may quote it either way.
        for query in _URL_WITH_QUERY.findall(text):
            yield from dict.fromkeys([*parse_qsl(query), *parse_qsl(query.replace("+", "%2B"))])
    # Some hosted servers take their key as a segment of the path.
    yield from (("", segment) for segment in urlsplit(bundle.mcp_url or "").path.split("/"))


def _texts(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        for key, member in value.items():
            yield from _texts(key, member)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(name, item)


def _parts(name: str, value: str) -> Iterator[tuple[str, str]]:
    """A service may quote just the secret part of "Bearer abc" or "a=abc; b=def", and what "Basic …" decodes to."""
    if name.lower() == "cookie":
        for pair in value.split(";"):
            cookie, _, text = pair.strip().partition("=")
            yield (cookie if _NAMES_AN_ID.search(_words(cookie)) or "tenant" in cookie.lower() else "session"), text
        return
    scheme, _, text = value.partition(" ")
    has_scheme = text and (name.lower().endswith("authorization") or scheme.lower() in _SCHEMES)
    yield ("authorization", text := text.strip()) if has_scheme else (name, value)
    yield from _PARAMETER.findall(value) if "://" not in value else ()
    if has_scheme and scheme.lower() == "basic":
        try:
            user, _, password = base64.b64decode(text + "==").decode().partition(":")
        except ValueError:
            return
        yield "password", password or user  # an API key is often sent as the user


def _degree(name: str, text: str) -> Degree | None:
    if recognised(text):
        return "credential"
    words = _words(name)
    is_random = len(text) >= 12 and " " not in text and _RANDOM.search(text) is not None
    if text.lower() in ("true", "false", "null") or (_LOCATION.fullmatch(text) and ("://" in text or not is_random)):
        return None
    if _NAMES_A_CREDENTIAL.search(words):
        return "suspected" if ORDINARY.fullmatch(text) else "credential"
    if _MAY_NAME_A_CREDENTIAL.search(words) and not _NAMES_AN_ID.search(words):
        return "credential" if is_random else "suspected"
    return "suspected" if is_random and "@" not in text else None


def _words(name: str) -> str:
    return _BETWEEN_WORDS.sub(" ", name).lower().strip()
