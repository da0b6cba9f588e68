"""Turns a service's HTTP reply into the result of tools/call."""

from typing import Any

from msgspec.structs import replace
from pydantic import ValidationError
from yarl import URL

from bundlegate import jsontext
from bundlegate.net.charsets import parsed_type
from bundlegate.net.replies import Reply
from bundlegate.payloads import read_payload, unread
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
from bundlegate.sources.causes import Cause, gist
from bundlegate.sources.error_bodies import error_body
from bundlegate.sources.output import checked_output, checked_output_text
from bundlegate.sources.seam import Call
from bundlegate.sources.secrets import Secrets
from bundlegate_contract.outcome_schema import Outcome
from bundlegate_contract.tool_result_schema import ToolResult

_TOOL_RESULT = Shape(ToolResult, "tool-result")
_MAX_BLOCKS = 10_000
# What Jackson makes of a field isError: with a getter of that name, and in snake case.
_ERROR_FLAGS = ("error", "is_error")
_MAY_BE_DONE = "Its change may have been made, so read the reply and check before you call it again.\n"


class Replies:
    def __init__(self, noun: str, max_depth: int, secrets: Secrets) -> None:
        self._noun = noun
        self._max_depth = max_depth
        self.secrets = secrets

    def hiding(self, secrets: Secrets) -> "Replies":
        return Replies(self._noun, self._max_depth, secrets)

    def completion_of_head(self, reply: Reply) -> Completion:
        """A successful HEAD says all that it has to say in its headers."""
        lines = [f"The call succeeded (HTTP {reply.status}).", *reply_headers.description(reply.headers)]
        return completed("ok", [text_block(self.secrets.hidden_in_text("\n".join(lines)))])

    def _refusal(self, reply: Reply, call: Call) -> Completion:
        status = reply.status
        call.cause = Cause(f"The {self._noun} answered HTTP {status}.", status)
        wait = reply_headers.wait_advice(reply.headers)
        if 400 <= status < 500:
            body = error_body(reply, self._max_depth, self.secrets)
            text = f"The tool refused the call (HTTP {status})" + (f": {body}" if body else ".")
            return failure(
                "denied" if status in (401, 403) else "tool_error", text + (f"\n{wait.strip()}" if wait else "")
            )
        kind = "a redirect, which is not followed" if status < 400 else "a server error"
        outcome: Outcome = "unavailable" if 502 <= status <= 504 else "service_error"
        return call.failure(outcome, f"The {self._noun} failed: it answered HTTP {status}, {kind}.{wait}")

    async def completion_of(self, reply: Reply, call: Call, url: str | URL) -> Completion:
        if reply.status >= 300:
            return self._refusal(reply, call)
        content: list[Any] = []
        media_type = parsed_type(content_type := reply.headers.get("Content-Type", ""))[0]
        if (body := self.secrets.hidden_in_data(reply.body)) is not reply.body and is_text(media_type):
            reply = replace(reply, body=body)
        says_no_more = reply.status == 200 and "Content-Disposition" not in reply.headers
        try:
            if says_no_more and is_plain(content_type, body) and (text := await quoted(body, call.account)):
                structured = await self._structured(body, call, content) if call.tool.output else None
                return Completion("ok", ONE_TEXT, text, structured)
            if reply.body and media_type == RESULT_MEDIA_TYPE:
                completion = self._declared(reply, call, url, content)
            else:
                completion = await self._converted(reply, call, url, content)
        except (BadReplyError, ValidationError, jsontext.JsonError) as error:
            problem = _problem_of(error)
            call.cause = Cause(f"The reply {gist(problem)}.", reply.status)
            warning = "" if call.tool.read_only else _MAY_BE_DONE
            said = (
                f"The tool ran (HTTP {reply.status}), but its reply {problem}\n{warning}Request id: {call.request_id}"
            )
            # What it answered may hold the very number of the order that it has made.
            completion = failure("bad_reply", said + ("\nIts reply follows.\n" if content else ""))
            completion.result.content.extend(content)
        if completion.outcome != "ok":
            call.cause = call.cause or Cause("The tool's result says that it failed.", reply.status)
            completion.result.content[:] = map(self._without_secrets, completion.result.content)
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
        empty = "It is empty." if tool.output else f"The call succeeded (HTTP {reply.status}), and the reply is empty."
        notes = [] if content else [empty]
        if (reply.status != 200 or not content) and (
            location := reply_headers.location(reply.headers, str(url), self.secrets)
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
        content.append(text_block(text))
        payload, schema = read_payload(text.encode(), self._max_depth, call.account), call.tool.output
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
        if reply.status != 200 and (location := reply_headers.location(reply.headers, str(url), self.secrets)):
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

    def _without_secrets(self, block: Any) -> Any:
        return (
            block.model_copy(update={"text": self.secrets.hidden_in_error(block.text)})
            if block.type == "text"
            else block
        )


def _problem_of(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return f"breaks the contract: {error.errors()[0]['msg']}."
    return f"cannot be read as JSON: {error}." if isinstance(error, jsontext.JsonError) else str(error)
