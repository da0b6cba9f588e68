"""Finds the parameters that do not become arguments.

A model must not choose who is calling, or how a request is framed or routed.
"""

import re
from collections.abc import Mapping

from msgspec import Raw

from bundlegate.config.bundles import header_key
from bundlegate.core import jsontext
from bundlegate.sources.call_headers import ALWAYS_FORWARDED
from bundlegate.sources.openapi.bindings import METHOD_OVERRIDE, Field
from bundlegate.sources.openapi.nodes import LeftOutError
from bundlegate.sources.openapi.references import Documents
from bundlegate.sources.openapi.styles import read_as
from bundlegate_contract.config_schema import BundleConfig

_OF_THE_REQUEST = [
    *["host", "connection", "keep-alive", "upgrade", "expect", "te", "trailer", "transfer-encoding", "cookie"],
    *["content-length", "content-type", "content-encoding", "accept", "accept-encoding", "proxy-authorization"],
    *["x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"],
]
_OF_THE_CALLER = ["authorization", "forwarded", "x-real-ip", "x-request-id", *ALWAYS_FORWARDED]
# A service behind a gateway or a proxy trusts these headers to name the user.
_NAMES_THE_CALLER = re.compile(
    r"(?:x-)?(?:(?:remote|authenticated|auth|webauth|login|current|acting)-)?user(?:-?(?:id|name|email|roles?|groups))?"
    r"|(?:x-)?(?:sudo|on-behalf-of|act-as|run-as|roles?|groups|employee-?(?:id|no))|(?:x-)?(?:auth-request|impersonate)-.+"
)


class Withheld:
    def __init__(self, documents: Documents, bundle: BundleConfig) -> None:
        passed_on = {header_key(name) for name in (*bundle.forward_headers, *bundle.identity_headers)}
        self._configured = passed_on | set(map(header_key, (*bundle.headers, *_OF_THE_REQUEST)))
        self._has_callers_cookies = "cookie" in passed_on
        cookies = next((value for name, value in bundle.headers.items() if name.lower() == "cookie"), "")
        self._cookies = {pair.partition("=")[0].strip() for pair in cookies.split(";")} - {""}
        self.keys: set[tuple[str, str]] = set()
        """The place and the name of each API key that a security scheme names."""
        root = documents.root
        for _, scheme in (*root.members("securityDefinitions"), *root.at("components").members("securitySchemes")):
            try:
                scheme = documents.resolved(scheme)
            except LeftOutError:
                continue
            if name := scheme.text("name"):
                self.keys.add((scheme.text("in").lower() or "header", name))
        self._secret = {(place, header_key(name) if place == "header" else name) for place, name in self.keys}
        self._secret |= {("header", header_key(name)) for name in _OF_THE_CALLER}
        # Gitea and GitLab also read `sudo` from the query, where it wins over the header Sudo.
        self.identities = frozenset(map(str.lower, bundle.identity_headers))
        outside_headers = (*self.identities, *(name for place, name in self.keys if place != "header"))
        self._guarded = frozenset(map(read_as, (METHOD_OVERRIDE, *self._cookies, *outside_headers)))

    def guarded(self, fixed: list[str]) -> frozenset[str]:
        return self._guarded.union(map(read_as, fixed)) if fixed else self._guarded

    def credentials(self, parameters: list[Field], fixed: Mapping[str, Raw]) -> tuple[str, ...]:
        keys = (each.argument for each in parameters if each.argument in fixed and (each.place, each.name) in self.keys)
        return tuple(value for key in keys if type(value := jsontext.verbatim(bytes(fixed[key]))) is str)

    def is_set_elsewhere(self, place: str, name: str) -> bool:
        """Whether the gateway sets this parameter itself, so that not even `fixedArguments` can give it."""
        if place in ("query", "cookie") and name.lower() in self.identities:
            return True
        if place == "cookie":
            return self._has_callers_cookies or name in self._cookies
        return place == "header" and header_key(name) in self._configured

    def is_identity(self, place: str, name: str) -> bool:
        key = header_key(name) if place == "header" else name
        return (place, key) in self._secret or (place == "header" and key.startswith("x-forwarded-"))


def names_the_caller(place: str, name: str) -> bool:
    return place == "header" and _NAMES_THE_CALLER.fullmatch(header_key(name)) is not None
