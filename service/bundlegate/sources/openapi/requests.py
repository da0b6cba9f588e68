"""Makes the HTTP request of a call from its arguments."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from bundlegate.core import jsontext
from bundlegate.sources.openapi import bodies, styles
from bundlegate.sources.openapi.bindings import Binding, Body, Field
from bundlegate.sources.openapi.routes import Variable, has_dot_segment
from bundlegate.sources.openapi.styles import UnsendableError

_MAX_PARAMETER_BYTES = 64 * 1024
_NULL = msgspec.Raw(b"null")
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
    for value, field in _taken_out(given, binding.parameters):
        if field.place == "query":
            query += styles.in_query(value, field, binding.guarded)
        elif field.place == "path":
            in_path[field.name] = value, field
        elif field.place == "header":
            headers[field.name] = styles.in_header(value, field)
        elif field.place == "cookie":
            cookies += styles.in_cookie(value, field, binding.guarded)
        elif whole := _whole_query(value, field, binding.guarded):
            query.append(whole)
    if cookies:
        headers["Cookie"] = "; ".join(cookies)
    url = binding.origin + _path(binding, in_path)
    if binding.template.query:
        query.insert(0, _filled(binding.template.query, in_path))
    content = None
    if (body := binding.body) and _has_body(given, body):
        value = given if body.is_flat else given["body"]
        content, headers["Content-Type"] = bodies.written(value, body, binding.guarded)
    return Request(f"{url}?{'&'.join(query)}" if query else url, headers, content)


def _taken_out(given: dict[str, msgspec.Raw], fields: tuple[Field, ...]) -> Iterator[tuple[Any, Field]]:
    """Outside JSON, the only way to say null is to say nothing."""
    for field in fields:
        if (raw := given.pop(field.argument, None)) is None:
            continue
        if len(raw) > _MAX_PARAMETER_BYTES:
            raise UnsendableError(field.argument, f"has over {_MAX_PARAMETER_BYTES} bytes, which only a body can take")
        if (value := jsontext.verbatim(bytes(raw))) is not None or styles.is_json(field.media_type):
            yield value, field


def _has_body(given: dict[str, msgspec.Raw], body: Body) -> bool:
    if body.is_flat:
        return bool(given) or body.is_required
    return "body" in given and (body.kind == "json" or given["body"] != _NULL)


def _whole_query(value: Any, field: Field, guarded: frozenset[str]) -> str:
    if "x-www-form-urlencoded" not in field.media_type:
        return styles.escaped(styles.as_media(value, field))
    form = Body("form", field.media_type, is_required=True, is_flat=False, fields=field.members)
    return bodies.as_form(value, form, guarded, field.argument)


def _path(binding: Binding, values: _Values) -> str:
    path = _filled(binding.template.path, values)
    if not values:
        return path
    if has_dot_segment(unquote(path)):
        problem = "has . or .. as a segment, which would lead to another path"
    elif binding.routes.leads_elsewhere(binding.template.shape, path):
        problem = "makes this the path of another operation"
    else:
        return path
    raise UnsendableError(" or ".join(field.argument for _, field in values.values()), problem)


def _filled(pieces: tuple[str | Variable, ...], values: _Values) -> str:
    text = ""
    for piece in pieces:
        if isinstance(piece, str):
            text += piece
            continue
        if piece.name not in values:
            raise UnsendableError(piece.name, "is part of the path, so it cannot be null")
        value, field = values[piece.name]
        written = styles.in_path(value, field).replace("%2f", "%2F")
        # A server that decodes the path, or drops a slash at its end, would find a shorter one.
        if not written or written.startswith("%2F") or written.endswith("%2F"):
            raise UnsendableError(field.argument, "is part of the path, so it cannot be empty, or start or end with /")
        if piece.spans_segments:
            written = written.replace("%2F", "/")
        elif field.refuses_slash and "%2F" in written:
            raise UnsendableError(field.argument, "cannot hold a /, which this service would take for part of its path")
        text += written
    return text
