"""Applies `select` and `resultBytes` to a tool's result. Its masks have been applied before."""

from collections.abc import Mapping
from typing import Any

import msgspec

from bundlegate.catalog.policy import PlacedTool
from bundlegate.core import jsontext, workers
from bundlegate.core.memory import Account
from bundlegate.core.paging import Page, page_of_json, page_of_text
from bundlegate.core.selecting import SelectError, is_blank, selected
from bundlegate.gateway.results.kept import KEPT_SECONDS, Kept, KeptResults, conditions_of
from bundlegate.protocol.result_bodies import Body, Divided, divided, with_texts_in_body
from bundlegate.protocol.results import Result, text_result
from bundlegate.sources.interface import Call
from bundlegate_contract.outcome_schema import Outcome
from bundlegate_contract.shortened_schema import Shortened

_COPIES = 4
_NOTE_BYTES = 900
_LINES_INLINE_BYTES = 64 * 1024
_NAMES_SHOWN, _NAME_LENGTH = 40, 40


class Shaping:
    def __init__(self, limits: Mapping[str, int], kept: KeptResults | None, most_selected_bytes: int) -> None:
        """`limits` has the resultBytes of each path that has one."""
        self.limits, self.kept, self._most_selected_bytes = limits, kept, most_selected_bytes

    async def shaped(self, call: Call, placed: PlacedTool, result: Result, account: Account) -> Result:
        """Raises OverBudgetError."""
        # An MCP App draws the whole result.
        limit = self.limits.get(call.path) if b'"ui://' not in call.tool.public else None
        is_selected = result.outcome == "ok" and (call.tool.select or call.request.select)
        size = sum(map(len, result.content or ())) + len(result.structured or b"")
        if result.content is None or not (is_selected or (limit and size > limit)):
            return result
        account.take(_COPIES * size)
        try:
            whole = await workers.run_by_size(divided, result.content, result.structured, size=size)
            body, remark = await self._selected(call, whole.body) if is_selected else (whole.body, "")
            if body is whole.body and (limit is None or whole.size <= limit):
                if remark:
                    result.add_text(remark)
                return result
            parts, result_id = whole._replace(body=body), None
            if limit and parts.others_bytes > limit // 8 and len(body.text) + parts.others_bytes > limit:
                parts = await workers.run_by_size(with_texts_in_body, parts, size=size)
            parts = parts._replace(others_bytes=parts.others_bytes + len(remark.encode()))
            if limit and self.kept and len(parts.body.text) + parts.others_bytes > limit:
                kept = Kept(call.tool.name, conditions_of(placed, call.caller), parts.body)
                result_id = await self.kept.keep(call.caller, call.path, kept)
            shaped = await page_result(result.outcome, parts, 0, limit, result_id, remark=remark)
        except (SelectError, workers.CapReachedError) as error:
            subject = "its select" if isinstance(error, SelectError) else "its result"
            return call.failure("bad_reply", f"The tool answered, but {subject} {error}.")
        shaped.members, shaped.meta, shaped.links = result.members, result.meta, result.links
        return shaped

    async def _selected(self, call: Call, body: Body) -> tuple[Body, str]:
        """Gives a remark for the model too. Raises SelectError for the operator's expression."""
        if call.tool.select and body.is_json and (body := await self.selection(call.tool.select, body)).text == b"null":
            return body, "The select in the gateway's overrides for this tool matches nothing in its result."
        if not (expression := call.request.select):
            return body, ""
        try:
            selection, problem = await self.selection(expression, body), "finds nothing"
            if not is_blank(selection.text):
                return selection, ""
        except SelectError as error:
            selection, problem = Body(b"null", is_json=True), str(error)
        # A write cannot be repeated with a better expression, so its result is given whole.
        if not (call.tool.read_only and body.is_json):
            return body, f"The select expression {problem}, so it is not applied."
        return selection, await remark_on(problem, body)

    async def selection(self, expression: str, body: Body) -> Body:
        """Raises SelectError."""
        if not body.is_json:
            raise SelectError("needs JSON, and this result is another text")
        try:
            most = max(self._most_selected_bytes, len(body.text))
            return Body(await workers.run(selected, expression, body.text, most, size=len(body.text)), is_json=True)
        except workers.CapReachedError as error:
            raise SelectError(str(error)) from None


async def remark_on(problem: str, body: Body) -> str:
    """An empty selection may be right, and may as well come from a misspelt name."""
    outline = await workers.run_by_size(_outline, body.text, size=len(body.text))
    return f"The select expression {problem}. The whole result is {outline}. In an expression, write text as 'text'."


async def page_result(
    outcome: Outcome,
    parts: Divided,
    offset: int,
    limit: int | None,
    result_id: str | None,
    *,
    select: str | None = None,
    remark: str = "",
) -> Result:
    """`select` is the expression that has made the body out of the kept one. Raises CapReachedError."""
    body, page = parts.body, None
    if limit and (offset or len(body.text) + parts.others_bytes > limit):
        job = body.text, offset, limit - parts.others_bytes - _NOTE_BYTES, limit
        cut = page_of_json if body.is_json else page_of_text
        is_quick = len(body.text) <= _LINES_INLINE_BYTES
        page = cut(*job) if is_quick else await workers.run(cut, *job, size=len(body.text))
    result = text_result(outcome, (page or body).text.decode())
    assert result.content
    for block in parts.others:
        result.content += (b",", block)
    if remark:
        result.add_text(remark)
    if page:
        result.add_text(jsontext.encode({"shortened": _shortened(page, offset, result_id, select)}).decode())
    return result


def _shortened(page: Page, offset: int, result_id: str | None, select: str | None) -> Shortened:
    facts: dict[str, Any] = {"resultId": result_id, "path": page.path or None, "unit": page.unit}
    facts |= {"offset": offset, "shown": page.shown, "total": page.total}
    if (following := offset + page.shown + bool(page.too_long)) < page.total:
        facts["nextOffset"] = following
    if result_id is None:
        hint = "The rest could not be kept. If the tool only reads, call it again and ask for less."
    elif page.too_long:
        item = f"{'your expression, a | and ' if select else ''}{page.too_long[:120]}"
        hint = f"The next item is too long, so it is cut or left out. Read it with read_result and this select: {item}"
        hint += f"\nThe members are {page.names}." if page.names else ""
    elif "nextOffset" in facts:
        same = ", the same select" if select else ""
        hint = (
            f"For more, call read_result within {KEPT_SECONDS // 60} minutes with resultId{same} and offset, or select."
        )
    else:
        hint = "This is the last part."
    return Shortened.model_validate({key: value for key, value in facts.items() if value is not None} | {"hint": hint})


def _outline(text: bytes) -> str:
    """Tells a model enough about a result to write a better expression."""
    value, kind = msgspec.Raw(text), ""
    if text[:1] == b"[":
        items = jsontext.ITEMS.decode(text)
        value, kind = (items[0] if items else value), f"an array of {len(items)} items"
    if bytes(value)[:1] != b"{":
        return kind or "a single value"
    names = jsontext.shown(
        ", ".join(list(jsontext.MEMBERS.decode(value))[:_NAMES_SHOWN]), _NAMES_SHOWN * _NAME_LENGTH // 4
    )
    return f"{kind}, the first with the members {names}" if kind else f"an object with the members {names}"
