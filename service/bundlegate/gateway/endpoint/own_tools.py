"""Answers the gateway's own tools, and turns a call_tool into the call that it stands for."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from bundlegate.catalog.folding import part_of, search_result
from bundlegate.catalog.listings import Audience
from bundlegate.catalog.own_tools import CALL_TOOL, DESCRIBE_TOOL, READ_RESULT, SEARCH_TOOLS
from bundlegate.catalog.snapshot import Catalog
from bundlegate.core import jsontext, workers
from bundlegate.core.jsontext import MEMBERS, shown
from bundlegate.core.selecting import SelectError, is_blank, problem_of
from bundlegate.gateway.calls.context import Context
from bundlegate.gateway.results.kept import conditions_of
from bundlegate.gateway.results.shaping import Shaping, page_result, remark_on
from bundlegate.gateway.state.store import StoreError
from bundlegate.gateway.telemetry.audit import audit
from bundlegate.protocol import versions
from bundlegate.protocol.requests import Request
from bundlegate.protocol.result_bodies import Divided
from bundlegate.protocol.results import Result, text_result
from bundlegate.schemas.contract import Shape
from bundlegate.sources.call_headers import request_id_of
from bundlegate.sources.failure_reasons import FailureReason
from bundlegate.sources.interface import invalid_arguments
from bundlegate_contract import search_schema as inputs

if TYPE_CHECKING:  # a worker imports this module, and numpy would take half of its memory
    from bundlegate.catalog.search.finder import Search

_SHAPES: dict[str, Shape[Any]] = {
    SEARCH_TOOLS: Shape(inputs.SearchToolsArguments, "search", in_defs=True),
    DESCRIBE_TOOL: Shape(inputs.DescribeToolArguments, "search", in_defs=True),
    CALL_TOOL: Shape(inputs.CallToolArguments, "search", in_defs=True),
    READ_RESULT: Shape(inputs.ReadResultArguments, "search", in_defs=True),
}
_BAD_CALL = FailureReason("The arguments of call_tool itself are not valid.")
_NO_RESULT = "No result on this path has this resultId. It may have expired. If its tool only reads, call that again."
_MAX_DEPTH = 250
_SEARCH_BYTES, _BYTES_OF_A_FOUND_TOOL = 12_000, 2400
_COPIES_OF_THE_ARGUMENTS = 3
_COPIES_OF_A_RESULT = 4  # as text and as structure, before and after it is encoded


class OwnTools:
    def __init__(
        self,
        names: Mapping[str, tuple[str, ...]],
        finder: "Search | None",
        shaping: Shaping,
        catalog: Callable[[], Catalog | None],
    ) -> None:
        """`names` has the tools of each path."""
        self._names, self._finder, self._shaping, self._catalog = names, finder, shaping, catalog

    def has(self, path: str, name: str) -> bool:
        return name in self._names.get(path, ())

    async def answer(self, request: Request, context: Context) -> Result | None:
        """A result, or None once it has made `request` the call that call_tool stands for. There must be a catalog."""
        name, text = request.params["name"], request.arguments
        context.account.take(_COPIES_OF_THE_ARGUMENTS * len(text))
        problems, given, inner = await workers.run_by_size(_read, text, name, size=len(text))
        if problems:
            if name == CALL_TOOL:
                who = context.caller, context.resource.path, None, request_id_of(context.headers)
                audit("tools/call", *who, "invalid_arguments", 0, _BAD_CALL, sent=False, cancelled=False)
            return invalid_arguments(f"- {problems}")
        if name == CALL_TOOL:
            # The schema of call_tool cannot tell a client which of the inner arguments to repeat in headers.
            request.params["name"], request.arguments, request.mirrors_arguments = given["name"], inner, False
            request.select = given.get("select") or None
            return None
        audience = Audience(context.resource.path, context.caller.scopes, request.version == versions.STATELESS)
        answer: Any = {SEARCH_TOOLS: self._search, DESCRIBE_TOOL: self._describe, READ_RESULT: self._read_result}[name]
        try:
            result: Result = await answer(_SHAPES[name].build(given), audience, context)
        except workers.CapReachedError as error:
            return text_result("over_budget", f"The answer {error}.")
        return result

    async def _search(self, wanted: inputs.SearchToolsArguments, audience: Audience, context: Context) -> Result:
        assert self._finder
        names = await self._finder.ranked(self._current(), audience, wanted.query, wanted.limit)
        # The catalog may have changed meanwhile, and only the present one says what may be seen.
        found = [entry for name in names if (entry := self._current().definition(name, audience))]
        context.account.take(_COPIES_OF_A_RESULT * (size := sum(map(len, found))))
        most = max(_SEARCH_BYTES, _BYTES_OF_A_FOUND_TOOL * wanted.limit)
        text = await workers.run_by_size(search_result, found, most, size=size)
        result = text_result("ok", text.decode())
        result.structured = text
        return result

    async def _describe(self, wanted: inputs.DescribeToolArguments, audience: Audience, context: Context) -> Result:
        placed = self._current().find(audience.path, wanted.name)
        if (text := self._current().definition(placed.tool.name, audience) if placed else None) is None:
            return text_result("unknown_tool", f"Unknown tool: {shown(wanted.name)}. Find its name with search_tools.")
        context.account.take(_COPIES_OF_A_RESULT * len(text))
        if wanted.pointer and not (text := await workers.run_by_size(part_of, text, wanted.pointer, size=len(text))):
            return invalid_arguments(f"- pointer names nothing in the tool's inputSchema: {shown(wanted.pointer)}")
        return text_result("ok", text.decode())

    async def _read_result(self, wanted: inputs.ReadResultArguments, audience: Audience, context: Context) -> Result:
        shaping, path = self._shaping, audience.path
        assert shaping.kept
        try:
            kept = await shaping.kept.find(context.caller, path, wanted.result_id)
        except StoreError as error:
            return text_result("unavailable", f"The result is in the gateway's store, which {error}. Try again later.")
        placed = kept and self._current().tools.get(kept.tool)
        if not (kept and placed and placed.placement.admits(audience)) or kept.conditions != conditions_of(
            placed, context.caller
        ):
            return text_result("tool_error", _NO_RESULT)
        context.account.take(_COPIES_OF_A_RESULT * len(kept.body.text))
        try:
            body = await shaping.selection(wanted.select, kept.body) if wanted.select else kept.body
        except SelectError as error:
            return text_result("tool_error", f"The select expression {error}.")
        remark = await remark_on("finds nothing", kept.body) if wanted.select and is_blank(body.text) else ""
        parts = Divided(body, [], 0, len(body.text))
        return await page_result(
            "ok", parts, wanted.offset, shaping.limits[path], wanted.result_id, select=wanted.select, remark=remark
        )

    def _current(self) -> Catalog:
        catalog = self._catalog()
        assert catalog
        return catalog


def _read(text: bytes, tool: str) -> tuple[str, dict[str, Any], bytes]:
    """What is wrong with the arguments of a tool, or else those arguments, and call_tool's inner ones as text.

    Raises JsonError.
    """
    members = jsontext.decode_with(MEMBERS, text, _MAX_DEPTH)
    inner = b"{}"
    if tool == CALL_TOOL and bytes(members.get("arguments", b"")).startswith(b"{"):
        inner, members["arguments"] = bytes(members["arguments"]), msgspec.Raw(b"{}")
    decoded = jsontext.decode(jsontext.encode(members), _MAX_DEPTH)
    given = {name: value for name, value in decoded.items() if value is not None}  # models send null for nothing
    problems = _SHAPES[tool].problems(given)
    if not problems and given.get("select") and (problem := problem_of(given["select"])):
        problems = f"select {problem}"
    return problems, {} if problems else given, inner
