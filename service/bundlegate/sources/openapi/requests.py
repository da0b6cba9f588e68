"""Makes the HTTP request of a call from its arguments."""

from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from bundlegate import jsontext
from bundlegate.sources.openapi import bodies, styles
from bundlegate.sources.openapi.bindings import Binding, Body, Field
from bundlegate.sources.openapi.routes import Variable, has_dot_segment
from bundlegate.sources.openapi.styles import UnsendableError

_MAX_PARAMETER_BYTES = 64 * 1024
_members = msgspec.json.Decoder(dict[str, msgspec.Raw])

_Values = dict[str, tuple[Any, Field]]


class Request(NamedTuple):
    url: str
    """Percent-encoded."""
    headers: dict[str, str]
    body: bytes | None


def request_of(binding: Binding, arguments: bytes) -> Request:
    """The arguments are valid. Raises UnsendableError."""
    given = _members.decode(arguments)
    if binding.withheld:
        for name in binding.withheld.intersection(given):
            raise UnsendableError(name, "is not a known field")
        given.update(binding.fixed)
    headers = {"Accept": binding.accept}
    in_path: _Values = {}
    query: list[str] = []
    cookies: list[str] = []
    for field in binding.parameters:
        if (raw := given.pop(field.argument, None)) is None:
            continue
        if len(raw) > _MAX_PARAMETER_BYTES:
            raise UnsendableError(field.argument, f"has over {_MAX_PARAMETER_BYTES} bytes, which only a body can take")
        value = jsontext.verbatim(bytes(raw))
        if value is None and not styles.is_json(field.media_type):
            continue
        if field.place == "query":
            query += styles.in_query(value, field)
        elif field.place == "path":
            in_path[field.name] = value, field
        elif field.place == "header":
            headers[field.name] = styles.in_header(value, field)
        elif field.place == "cookie":
            cookies += styles.in_cookie(value, field)
        else:
            query.append(_whole_query(value, field))
    if cookies:
        headers["Cookie"] = "; ".join(cookies)
    content = None
    if (body := binding.body) and (given or (body.is_flat and body.is_required)):
        content, headers["Content-Type"] = bodies.written(given if body.is_flat else given["body"], body)
    url = binding.origin + _path(binding, in_path)
    if binding.template.query:
        query.insert(0, _filled(binding.template.query, in_path))
    return Request(f"{url}?{'&'.join(query)}" if query else url, headers, content)


def _whole_query(value: Any, field: Field) -> str:
    if "x-www-form-urlencoded" not in field.media_type:
        return styles.escaped(styles.as_media(value, field))
    if type(value) is dict and not field.taken.isdisjoint(value):
        raise UnsendableError(field.argument, "has a member that only the gateway's configuration may set")
    return bodies.as_form(value, Body("form", field.media_type, is_required=True, is_flat=False))


def _path(binding: Binding, values: _Values) -> str:
    path = _filled(binding.template.path, values)
    if values:
        decoded = unquote(path)
        if has_dot_segment(decoded):
            problem = "has . or .. as a segment, which would lead to another path"
        elif binding.routes.leads_elsewhere(binding.template.shape, decoded):
            problem = "makes this the path of another operation"
        else:
            return path
        raise UnsendableError(" or ".join(field.argument for _, field in values.values()), problem)
    return path


def _filled(pieces: tuple[str | Variable, ...], values: _Values) -> str:
    text = ""
    for piece in pieces:
        if isinstance(piece, str):
            text += piece
            continue
        if piece.name not in values:
            raise UnsendableError(piece.name, "is part of the path, so it cannot be null")
        value, field = values[piece.name]
        written = styles.in_path(value, field)
        # A server that decodes the path, or drops a slash at its end, would find a shorter one.
        if not written or written.startswith("%2F") or written.endswith("%2F"):
            raise UnsendableError(field.argument, "is part of the path, so it cannot be empty, or start or end with /")
        text += written.replace("%2F", "/") if piece.spans_segments or field.keeps_reserved else written
    return text
