"""Refuses a tool that describes a REST route. The gateway would call it by POST, and so run another operation."""

import re
from collections.abc import Iterator
from typing import Any

from bundlegate.catalog.admission.guards import USUAL_IN_TOOL, folded
from bundlegate.core.findings import Finding, Place
from bundlegate.core.jsontext import Path

_ONLY_POST = (
    "A Tool Service is always called by POST to a fixed address, with the arguments as its JSON body. A REST route "
    "such as this is served from its OpenAPI document, with openapiUrl. In a manifest, name a POST route."
)
_OTHER_METHODS = ("GET", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY")
_METHOD_FIELDS = {"method", "methods", "httpmethod", "httpmethods", "requestmethod", "verb", "httpverb"}
ADDRESS_FIELDS = {"path", "route", "url", "uri", "pathtemplate", "urltemplate", "uritemplate"}
_HOLDERS = {"meta", "annotations", "http", "rest", "request", "requesttemplate", "route"}
_LEADING_METHOD = re.compile(rf"(?:{'|'.join(_OTHER_METHODS)}) +\S", re.IGNORECASE)
_ENUM_CLASS = re.compile(r"^(?:REQUEST|HTTP)METHOD\.")
_ROUTE = re.compile(r"(?:[A-Z]+ +)?/")
# This finds `{id}` (RFC 6570 and Spring), its percent-encoded form, `:id` (Express), `<id>` (Flask) and `/*`.
_IN_PATH = re.compile(r"\{[^{}]+\}|%7B[\w.-]+%7D|(?:^|/):[A-Za-z_]|<[\w:]+>|/\*\*?(?:/|$)", re.IGNORECASE)
_IN_QUERY = re.compile(r'\{[^{}"]+\}')


def route_in_address(address: str, at: Place) -> Finding | None:
    path, _, query = address.partition("?")
    if _LEADING_METHOD.match(address):
        return at.error("rest-route", (), f"starts with a method other than POST. {_ONLY_POST}")
    if _IN_PATH.search(path) or _IN_QUERY.search(query) or path.endswith("{"):
        return at.error("rest-route", (), f"is a template, which nothing fills in. {_ONLY_POST}")
    return None


def routes_in(fields: dict[str, Any], at: Place, path: Path = ()) -> Iterator[Finding]:
    """Looks through the unknown fields of a tool or a manifest. A `method` that is no HTTP method is left alone."""
    for key, value in fields.items():
        if key in USUAL_IN_TOOL:
            continue
        word = folded(key)
        if word in _METHOD_FIELDS and (method := _other_method(value)):
            yield at.error("rest-route", (*path, key), f"is {method}, which would be ignored. {_ONLY_POST}")
        elif word in _HOLDERS and isinstance(value, dict):
            yield from routes_in(value, at, (*path, key))
        elif word in ADDRESS_FIELDS and isinstance(value, str) and "endpoint" not in fields and _ROUTE.match(value):
            yield from filter(None, [route_in_address(value, at.below(*path, key))])


def _other_method(value: Any) -> str | None:
    given = value if isinstance(value, list) else [value]
    methods = [_ENUM_CLASS.sub("", each.strip().upper()) for each in given if isinstance(each, str)]
    return None if "POST" in methods else next((each for each in methods if each in _OTHER_METHODS), None)
