"""Turns a Tool Service's reply into the result of tools/call."""

import base64
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from bundlegate import jsontext
from bundlegate.catalog.tools import Tool
from bundlegate.net import charsets
from bundlegate.net.replies import Reply
from bundlegate.protocol.results import Result, failure, text_block
from bundlegate.schemas.contract import Shape
from bundlegate_contract.tool_result_schema import ToolResult

RESULT_MEDIA_TYPE = "application/vnd.bundlegate.result+json"
TOOL_RESULT = Shape(ToolResult, "tool-result")
_MAX_ERROR_BYTES = 4096
_SPRING_INTERNALS = frozenset(["path", "instance", "trace", "exception"])
_HTML = re.compile(r"\s*<(!doctype\s+html|html|head|body)\b", re.I)
_SPRING_KEY = re.compile(rf'"({"|".join(_SPRING_INTERNALS)})"\s*:')
_TEXTUAL = re.compile(r"$|text/|.*[/+-](json|jsonl|ndjson|xml|yaml|toml|csv|sql|graphql|javascript|urlencoded)$")
_CHARSET = re.compile(r';\s*charset\s*=\s*"?([^\s";,]+)', re.I)


def service_failure(tool: Tool, outcome: str, reason: str, request_id: str) -> Result:
    text = f"The Tool Service failed: {reason}."
    if not tool.read_only:
        text += " The outcome is unknown: check whether the change was made before calling again."
    return failure(outcome, f"{text} Request id: {request_id}")


class _BadReply(Exception):
    pass


def result_of(reply: Reply, tool: Tool, request_id: str, max_depth: int, secrets: Iterable[str] = ()) -> Result:
    if 200 <= reply.status < 300:
        try:
            return _success(reply, tool, max_depth)
        except _BadReply as problem:
            text = f"The tool ran (HTTP {reply.status}), but its reply {problem}\nRequest id: {request_id}"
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
    outcome = "unavailable" if 502 <= reply.status <= 504 else "service_error"
    return service_failure(tool, outcome, f"it answered HTTP {reply.status}, {kind}", request_id)


def _success(reply: Reply, tool: Tool, max_depth: int) -> Result:
    media_type, charset = _parsed(reply.headers.get("Content-Type", ""))
    if not reply.body:
        result = Result([])
    elif media_type == RESULT_MEDIA_TYPE:
        return _declared_result(_text(reply.body, charset).encode(), tool, max_depth)
    elif media_type.startswith(("image/", "audio/")):
        block = {"type": media_type.partition("/")[0], "data": _base64(reply.body), "mimeType": media_type}
        result = Result([block])
    elif _TEXTUAL.match(media_type):
        text = _text(reply.body, charset)
        if tool.output is None:
            return Result([text_block(text)])
        _check_output(tool, _json(encoded := text.encode(), max_depth))
        return Result([text_block(text)], structured=jsontext.verbatim(encoded))
    else:
        resource = {
            "uri": f"bundlegate:reply/{tool.name}",
            "mimeType": media_type,
            "blob": _base64(reply.body),
        }
        result = Result([{"type": "resource", "resource": resource}])
    _check_output(tool, None)
    return result


def _declared_result(text: bytes, tool: Tool, max_depth: int) -> Result:
    document = _json(text, max_depth)
    if faults := TOOL_RESULT.faults(document):
        problems = "; ".join(f"{jsontext.dotted(f.path) or 'it'} {f.problem}" for f in faults[:5])
        raise _BadReply(f"is not a valid {RESULT_MEDIA_TYPE}: {problems}.")
    declared = TOOL_RESULT.build(document)
    structured = declared.structured_content
    if not declared.is_error:
        _check_output(tool, structured)
    elif tool.output and not tool.output.validator.is_valid(structured):
        structured = None  # clients validate it even in an error, and would then hide the error's text
    return Result(
        [block.model_dump(by_alias=True, exclude_none=True) for block in declared.content],
        "tool_error" if declared.is_error else "ok",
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


def _base64(body: bytes) -> str:
    return base64.b64encode(body).decode()
