"""Turns a service's HTTP reply into the result of tools/call."""

from typing import Any

from msgspec.structs import replace
from pydantic import ValidationError
from yarl import URL

from bundlegate.core import jsontext
from bundlegate.core.payloads import read_payload, unread
from bundlegate.net.charsets import parsed_type
from bundlegate.net.replies import Reply
from bundlegate.protocol.content import (
    BadReplyError,
    bytes_to_convert,
    content_of,
    is_text,
    readable,
    text_block,
    text_of,
)
from bundlegate.protocol.plain_text import is_plain, quoted
from bundlegate.protocol.results import ONE_TEXT, RESULT_MEDIA_TYPE, Completion, completed, failure
from bundlegate.schemas.contract import Shape
from bundlegate.sources import reply_headers
from bundlegate.sources.error_bodies import error_body
from bundlegate.sources.expected import Expected
from bundlegate.sources.failure_reasons import FailureReason, gist
from bundlegate.sources.interface import Call
from bundlegate.sources.output import checked_output, checked_output_text
from bundlegate_contract.outcome_schema import Outcome
from bundlegate_contract.tool_result_schema import ToolResult

_TOOL_RESULT = Shape(ToolResult, "tool-result")
_MAX_BLOCKS = 10_000
_MOVED = (301, 307, 308)
# What Jackson makes of a field isError: with a getter of that name, and in snake case.
_ERROR_FLAGS = ("error", "is_error")
_MAY_BE_DONE = "Its change may have been made, so read the reply and check before you call it again.\n"


class Replies:
    def __init__(self, noun: str, max_depth: int) -> None:
        self._noun = noun
        self._max_depth = max_depth

    def completion_of_head(self, reply: Reply, call: Call, url: str | URL, expected: Expected) -> Completion:
        """A successful HEAD says all that it has to say in its headers."""
        call.notes += reply_headers.notes(reply, url, expected.headers | reply_headers.OF_THE_BODY, call.secrets)
        return completed("ok", [text_block(f"The call succeeded (HTTP {reply.status}).")])

    def refusal(self, reply: Reply, call: Call, url: str | URL) -> Completion:
        """For a status of 300 or more that is not the result of the call."""
        status = reply.status
        call.cause = FailureReason(f"The {self._noun} answered HTTP {status}.", status)
        if status < 400:
            return self._redirection(reply, call, url)
        wait = reply_headers.wait_advice(reply.headers)
        if status < 500:
            body = error_body(reply, self._max_depth, call.secrets)
            text = f"The tool refused the call (HTTP {status})" + (f": {body}" if body else ".")
            return failure(
                "denied" if status in (401, 403) else "tool_error", text + (f"\n{wait.strip()}" if wait else "")
            )
        outcome: Outcome = "unavailable" if 502 <= status <= 504 else "service_error"
        return call.failure(outcome, f"The {self._noun} failed: it answered HTTP {status}, a server error.{wait}")

    def _redirection(self, reply: Reply, call: Call, url: str | URL) -> Completion:
        status = reply.status
        if reply_headers.leads_to_login(reply.headers, str(url)):
            problem = f"The {self._noun} answered HTTP {status}, a redirect to a login page."
            return call.failure("denied", f"{problem} It may no longer accept the gateway's credentials.")
        location = reply_headers.location(reply.headers, str(url), call.secrets)
        # After a write, 302 is also how many frameworks say that it is done.
        if location and (status in _MOVED or (status == 302 and call.tool.read_only)):
            problem = f"The call was not carried out, because what it asks for has moved (HTTP {status})."
            if status == 307 and not call.tool.read_only:  # it is the default of FastAPI's RedirectResponse
                problem += " But some services answer so after their work, so check before you call again."
            return failure("tool_error", f"{problem} The gateway follows no redirect.\n{location}")
        call.notes += (location,) if location else ()
        problem = f"The {self._noun} answered HTTP {status}, a redirect, which is not followed."
        return call.failure("service_error", problem)

    async def completion_of(self, reply: Reply, call: Call, url: str | URL, expected: Expected) -> Completion:
        content_type = reply.headers.get("Content-Type", "")
        if reply.status >= 300:
            if reply.status not in expected.redirects or reply_headers.leads_to_login(reply.headers, str(url)):
                return self.refusal(reply, call, url)
            if "json" not in content_type:  # any other body only repeats the location for a browser
                reply = replace(reply, body=b"")
        call.notes += reply_headers.notes(reply, url, expected.headers, call.secrets)
        if (body := call.without_secrets(reply.body)) is not reply.body:
            reply = replace(reply, body=body)
        content: list[Any] = []
        says_no_more = reply.status == 200 and "Content-Disposition" not in reply.headers
        try:
            if says_no_more and is_plain(content_type, body) and (text := await quoted(body, call.account)):
                structured = await self._structured(body, call, content) if call.tool.output else None
                return Completion("ok", ONE_TEXT, text, structured)
            if reply.body and parsed_type(content_type)[0] == RESULT_MEDIA_TYPE:
                completion = self._declared(reply, call, url, content)
            else:
                completion = await self._converted(reply, call, url, content)
        except (BadReplyError, ValidationError, jsontext.JsonError) as error:
            problem = _problem_of(error)
            call.cause = FailureReason(f"The reply {gist(problem)}.", reply.status)
            warning = "" if call.tool.read_only else _MAY_BE_DONE
            said = (
                f"The tool ran (HTTP {reply.status}), but its reply {problem}\n{warning}Request id: {call.request_id}"
            )
            # What it answered may hold the very number of the order that it has made.
            completion = failure("bad_reply", said + ("\nIts reply follows.\n" if content else ""))
            completion.result.content.extend(content)
        if completion.outcome != "ok":
            call.cause = call.cause or FailureReason("The tool's result says that it failed.", reply.status)
        return completion

    async def _structured(self, text: bytes, call: Call, content: list[Any]) -> bytes:
        try:
            return await checked_output_text(call.tool.output, unread(text, self._max_depth, call.account))
        except (BadReplyError, jsontext.JsonError):
            content[:] = content or [text_block(text.decode())]
            raise

    async def _converted(self, reply: Reply, call: Call, url: str | URL, content: list[Any]) -> Completion:
        """Fills `content` as soon as it is known, since a reply that is then refused is still shown."""
        content_type, tool = reply.headers.get("Content-Type", ""), call.tool
        if size := bytes_to_convert(reply.body):
            call.account.take(size)
        content += content_of(content_type, reply.body, tool.name, reply_headers.file_name(reply.headers))
        if content and content[0].type == "text":  # in a charset such as UTF-16, a credential shows only now
            content[0] = text_block(call.without_secrets(content[0].text.encode()).decode())
        empty = "It is empty." if tool.output else f"The call succeeded (HTTP {reply.status}), and the reply is empty."
        empty = "Nothing has changed (HTTP 304)." if reply.status == 304 else empty
        notes = [] if content else [empty]
        if (reply.status != 200 or not content) and (
            location := reply_headers.location(reply.headers, str(url), call.secrets)
        ):
            notes.append(location)
        if notes:
            content.append(text_block(" ".join(notes)))
        if tool.output is None:
            return completed("ok", content)
        if not (reply.body and is_text(parsed_type(content_type)[0])):
            raise BadReplyError("holds no JSON, which its outputSchema requires.")
        return completed("ok", content, await self._structured(content[0].text.encode(), call, content))

    def _declared(self, reply: Reply, call: Call, url: str | URL, content: list[Any]) -> Completion:
        call.account.take(bytes_to_convert(reply.body))
        text = text_of(reply.body, parsed_type(reply.headers["Content-Type"])[1])
        encoded = call.without_secrets(text.encode())
        content.append(text_block(encoded.decode()))
        payload, schema = read_payload(encoded, self._max_depth, call.account), call.tool.output
        if isinstance(blocks := jsontext.value_at(payload.value, ("content",)), list) and len(blocks) > _MAX_BLOCKS:
            raise BadReplyError(f"has more than {_MAX_BLOCKS} content blocks.")
        if problems := _TOOL_RESULT.problems(payload.value):
            raise BadReplyError(f"is not a valid {RESULT_MEDIA_TYPE}: {problems}.")
        declared, structured = _TOOL_RESULT.build(payload.value), None
        is_error = declared.is_error or (
            payload.value.get("isError") is None and any(payload.value.get(key) is True for key in _ERROR_FLAGS)
        )
        content[:] = [each for block in declared.content or () for each in readable(block, call.tool.name)]
        value = declared.structured_content
        if value is not None and not any(block.type == "text" for block in content):
            content.append(text_block(jsontext.encode(value).decode()))
        if not content:
            content.append(text_block("The tool failed, and gave no reason." if is_error else "The call succeeded."))
        if reply.status != 200 and (location := reply_headers.location(reply.headers, str(url), call.secrets)):
            content.append(text_block(location))
        if schema and not is_error:
            if value is None:
                raise BadReplyError("holds no structuredContent, which its outputSchema requires.")
            checked = checked_output(schema, given := payload.value["structuredContent"])
            structured = payload.take_spelt("structuredContent") if checked is given else jsontext.encode(checked)
        # Clients validate it even in an error, and would then hide the error's text.
        elif value is not None and (schema is None or schema.mismatch(value) is None):
            structured = payload.take_spelt("structuredContent")
        return completed("tool_error" if is_error else "ok", content, structured)


def _problem_of(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return f"breaks the contract: {error.errors()[0]['msg']}."
    return f"cannot be read as JSON: {error}." if isinstance(error, jsontext.JsonError) else str(error)
