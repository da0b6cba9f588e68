"""Turns a Tool Service's reply into the result of tools/call."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from bundlegate_contract.outcome_schema import Outcome
from pydantic import ValidationError

from bundlegate import jsontext
from bundlegate.catalog.tools import Tool
from bundlegate.net import charsets
from bundlegate.net.replies import Reply
from bundlegate.protocol.results import RESULT_MEDIA_TYPE, Completion, binary_block, completed, failure, text_block
from bundlegate.schemas.contract import Shape
from bundlegate.sources.seam import Call
from bundlegate_contract.tool_result_schema import ToolResult

TOOL_RESULT = Shape(ToolResult, "tool-result")
_MAX_ERROR_BYTES = 4096
_SPRING_INTERNALS = frozenset(["path", "instance", "trace", "exception"])
_HTML = re.compile(r"\s*<(!doctype\s+html|html|head|body)\b", re.I)
_SPRING_KEY = re.compile(rf'"({"|".join(_SPRING_INTERNALS)})"\s*:')
_TEXTUAL = re.compile(r"$|text/|.*[/+-](json|jsonl|ndjson|xml|yaml|toml|csv|sql|graphql|javascript|urlencoded)$")
_CHARSET = re.compile(r';\s*charset\s*=\s*"?([^\s";,]+)', re.I)


class _BadReply(Exception):
    pass


def completion_of(reply: Reply, call: Call, max_depth: int, secrets: Iterable[str] = ()) -> Completion:
    if 200 <= reply.status < 300:
        try:
            return _success(reply, call.tool, max_depth)
        except (_BadReply, ValidationError) as error:
            problem = error if isinstance(error, _BadReply) else f"breaks the contract: {error.errors()[0]['msg']}."
            text = f"The tool ran (HTTP {reply.status}), but its reply {problem}\nRequest id: {call.request_id}"
            return failure("bad_reply", text)
    if 400 <= reply.status < 500:
        body = _error_body(reply, max_depth)
        for secret in secrets:
            for spelling in (jsontext.encode(secret).decode()[1:-1], secret):
                body = body.replace(spelling, "[secret]")
        if len(encoded := body.encode()) > _MAX_ERROR_BYTES:
            body = encoded[:_MAX_ERROR_BYTES].decode(errors="ignore") + "… (cut)"
        return failure(
            "tool_error", f"The tool refused the call (HTTP {reply.status})" + (f": {body}" if body else ".")
        )
    kind = "a redirect, which is not followed" if 300 <= reply.status < 400 else "a server error"
    outcome: Outcome = "unavailable" if 502 <= reply.status <= 504 else "service_error"
    return call.failure(outcome, f"The Tool Service failed: it answered HTTP {reply.status}, {kind}.")


def _success(reply: Reply, tool: Tool, max_depth: int) -> Completion:
    media_type, charset = _parsed(reply.headers.get("Content-Type", ""))
    if reply.body and media_type == RESULT_MEDIA_TYPE:
        return _declared_result(_text(reply.body, charset).encode(), tool, max_depth)
    if reply.body and not media_type.startswith(("image/", "audio/")) and _TEXTUAL.match(media_type):
        text = _text(reply.body, charset)
        if tool.output is None:
            return completed("ok", [text_block(text)])
        _check_output(tool, _json(encoded := text.encode(), max_depth))
        return completed("ok", [text_block(text)], jsontext.verbatim(encoded))
    _check_output(tool, None)
    return completed("ok", [binary_block(media_type, reply.body, tool.name)] if reply.body else [])


def _declared_result(text: bytes, tool: Tool, max_depth: int) -> Completion:
    document = _json(text, max_depth)
    if problems := TOOL_RESULT.problems(document):
        raise _BadReply(f"is not a valid {RESULT_MEDIA_TYPE}: {problems}.")
    declared = TOOL_RESULT.build(document)
    structured = declared.structured_content
    if not declared.is_error:
        _check_output(tool, structured)
    elif tool.output and not tool.output.validator.is_valid(structured):
        structured = None  # clients validate it even in an error, and would then hide the error's text
    return completed(
        "tool_error" if declared.is_error else "ok",
        declared.content,
        None if structured is None else jsontext.verbatim(text)["structuredContent"],
    )


def _check_output(tool: Tool, value: Any) -> None:
    if tool.output is None:
        return
    if not isinstance(value, dict):
        raise _BadReply("holds no JSON object, which its outputSchema requires.")
    if mismatch := tool.output.mismatch(value):
        raise _BadReply(f"does not match its outputSchema:\n{mismatch}")


def _error_body(reply: Reply, max_depth: int) -> str:
    media_type, charset = _parsed(reply.headers.get("Content-Type", ""))
    try:
        text = _text(reply.body, charset, errors="replace")
    except _BadReply:
        return ""
    if "html" in media_type or _HTML.match(text):
        return ""
    try:
        document = jsontext.decode(encoded := text.encode(), max_depth)
    except jsontext.JsonError:
        return _SPRING_KEY.split(text, maxsplit=1)[0]  # the keys cannot be picked out, so it ends at the first
    if not isinstance(document, dict):
        return text
    # Encoded again in any case, so that Korean which was sent as \u escapes is readable and short.
    kept = {key: value for key, value in jsontext.verbatim(encoded).items() if key not in _SPRING_INTERNALS}
    return jsontext.encode(kept).decode()


@lru_cache(maxsize=256)
def _parsed(content_type: str) -> tuple[str, str]:
    charset = _CHARSET.search(content_type)
    return content_type.partition(";")[0].strip().lower(), charset[1] if charset else "utf-8"


def _text(body: bytes, charset: str, errors: str = "strict") -> str:
    try:
        return charsets.decode(body, charset, errors)
    except (LookupError, ValueError):
        raise _BadReply(f"cannot be read as text in the charset {jsontext.shown(charset)}.") from None


def _json(text: bytes, max_depth: int) -> Any:
    try:
        return jsontext.decode(text, max_depth)
    except jsontext.JsonError as error:
        raise _BadReply(f"cannot be read as JSON: {error}.") from None
