"""Turns a Tool Service's reply into the result of tools/call."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError

from bundlegate import jsontext
from bundlegate.catalog.tools import Tool
from bundlegate.net.charsets import parsed_type
from bundlegate.net.replies import Reply
from bundlegate.protocol.content import BadReplyError, content_of, text_of
from bundlegate.protocol.results import RESULT_MEDIA_TYPE, Completion, completed, failure
from bundlegate.schemas.contract import Shape
from bundlegate.sources.output import checked_output
from bundlegate.sources.seam import Call
from bundlegate_contract.outcome_schema import Outcome
from bundlegate_contract.tool_result_schema import ToolResult

TOOL_RESULT = Shape(ToolResult, "tool-result")
_MAX_ERROR_BYTES = 4096
_SPRING_INTERNALS = frozenset(["path", "instance", "trace", "exception"])
_HTML = re.compile(r"\s*<(!doctype\s+html|html|head|body)\b", re.I)
_SPRING_KEY = re.compile(rf'"({"|".join(_SPRING_INTERNALS)})"\s*:')


def completion_of(reply: Reply, call: Call, max_depth: int, secrets: Iterable[str] = ()) -> Completion:
    if 200 <= reply.status < 300:
        try:
            return _success(reply, call.tool, max_depth)
        except (BadReplyError, ValidationError) as error:
            problem = error if isinstance(error, BadReplyError) else f"breaks the contract: {error.errors()[0]['msg']}."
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
    media_type, charset = parsed_type(reply.headers.get("Content-Type", ""))
    if reply.body and media_type == RESULT_MEDIA_TYPE:
        return _declared_result(text_of(reply.body, charset).encode(), tool, max_depth)
    content = content_of(reply.headers.get("Content-Type", ""), reply.body, tool.name)
    if tool.output is None or not (content and content[0].type == "text"):
        _check_output(tool, None)
        return completed("ok", content)
    _check_output(tool, _json(encoded := content[0].text.encode(), max_depth))
    return completed("ok", content, jsontext.verbatim(encoded))


def _declared_result(text: bytes, tool: Tool, max_depth: int) -> Completion:
    document = _json(text, max_depth)
    if problems := TOOL_RESULT.problems(document):
        raise BadReplyError(f"is not a valid {RESULT_MEDIA_TYPE}: {problems}.")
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
        raise BadReplyError("holds no JSON object, which its outputSchema requires.")
    checked_output(tool.output, value)


def _error_body(reply: Reply, max_depth: int) -> str:
    media_type, charset = parsed_type(reply.headers.get("Content-Type", ""))
    try:
        text = text_of(reply.body, charset, errors="replace")
    except BadReplyError:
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


def _json(text: bytes, max_depth: int) -> Any:
    try:
        return jsontext.decode(text, max_depth)
    except jsontext.JsonError as error:
        raise BadReplyError(f"cannot be read as JSON: {error}.") from None
