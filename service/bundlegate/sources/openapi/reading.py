"""Reads a document from JSON or YAML. It also packs several files into one text, since a source gives only one."""

import contextlib
import re
from typing import Any

from bundlegate.catalog.admission.reading import cause_of
from bundlegate.core import jsontext, yamltext
from bundlegate.core.findings import Finding, finding
from bundlegate.core.jsontext import MEMBERS
from bundlegate.schemas.contract import Shape
from bundlegate_contract.config_schema import Limits
from bundlegate_contract.document_set_schema import DocumentSet

_SET = Shape(DocumentSet, "document-set")
_SET_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*+\{\s*+"documentSet"\s*+:\s*+1\s*+,')
_FIRST_CHARACTER = re.compile(rb"(?:\xef\xbb\xbf)?\s*(.?)")
_DECODED_AT_ONCE = 256 * 1024
_LEVELS_IN_PIECES = 3


class UnreadableError(Exception):
    def __init__(self, rule: str, problem: str, position: tuple[int, int] | None = None) -> None:
        super().__init__(problem)
        found = finding(rule, "", None, f"The document {problem}")
        self.finding: Finding = found.model_copy(update=dict(zip(("line", "column"), position or (), strict=False)))


def first_character(text: bytes) -> bytes:
    match = _FIRST_CHARACTER.match(text)
    return match[1] if match else b""


def read_document(text: bytes, limits: Limits) -> Any:
    first = first_character(text)
    if first == b"<":
        raise UnreadableError(
            "not-openapi",
            "is an HTML or XML page, such as a login page or Swagger UI. Give the address of the JSON or YAML itself, "
            "such as /v3/api-docs, and its credentials in headers.",
        )
    try:
        text.decode()
        if first in (b"{", b"["):
            return _json(jsontext.without_bom(text).lstrip(), limits.max_json_depth, 0)
        return yamltext.decode(text, limits.max_json_depth)
    except UnicodeDecodeError:
        cause = cause_of(jsontext.JsonError("it is not UTF-8"), text)
        raise UnreadableError("not-openapi", f"cannot be read: {cause}. Save it in UTF-8.") from None
    except jsontext.JsonError as error:
        rule = "too-deep" if isinstance(error, jsontext.TooDeepError) else "invalid-json"
        place = None if error.offset is None else jsontext.place_of_syntax_fault(text)
        raise UnreadableError(rule, f"cannot be read as JSON: {error}.", place) from None
    except yamltext.YamlError as error:
        where = " at line {}, column {}".format(*error.position) if error.position else ""
        raise UnreadableError("invalid-yaml", f"cannot be read as YAML{where}: {error}.", error.position) from None


def _json(text: bytes, max_depth: int, level: int) -> Any:
    """Decoding holds the interpreter lock, so a large text is decoded in pieces."""
    if len(text) <= _DECODED_AT_ONCE or level == _LEVELS_IN_PIECES or not text.startswith(b"{"):
        return jsontext.decode(text, max_depth, outer_depth=level)
    members = jsontext.decode_with(MEMBERS, text, max_depth)
    return {key: _json(bytes(raw), max_depth, level + 1) for key, raw in members.items()}


def packed(texts: dict[str, bytes], failures: dict[str, str]) -> bytes:
    """Packs files, which must be in UTF-8, into one text."""
    documents = {uri: text.decode() for uri, text in texts.items()}
    return jsontext.encode(_SET.build({"documentSet": 1, "documents": documents, "failures": failures}))


def is_packed(text: bytes) -> bool:
    return _SET_START.match(text) is not None


def unpacked(text: bytes, limits: Limits) -> tuple[dict[str, bytes], dict[str, str]]:
    """Gives each file's text by its URI, and why other files could not be read. A single document has the empty URI."""
    if is_packed(text) and _SET.accepts(value := read_document(text, limits)):
        files = value["documents"].items()
        texts = {uri: each.encode() if isinstance(each, str) else jsontext.encode(each) for uri, each in files}
        return texts, value["failures"]
    return {"": text}, {}


def as_json(text: bytes, limits: Limits) -> bytes:
    """Writes a document, or each document of a packed set, as plain JSON that a person can read. Raises JsonError."""

    def value_of(part: bytes) -> Any:
        with contextlib.suppress(UnreadableError):
            if isinstance(value := read_document(part, limits), dict):
                return value
        return part.decode()

    try:
        if not is_packed(text):
            return jsontext.encode(read_document(text, limits))
        texts, failures = unpacked(text, limits)
    except UnreadableError as error:
        raise jsontext.JsonError(str(error)) from None
    documents = {uri: value_of(part) for uri, part in texts.items()}
    return jsontext.encode({"documentSet": 1, "documents": documents, "failures": failures})
