"""Answers search_tools, and turns a call_tool into the call that it stands for."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from bundlegate.catalog.listings import Audience
from bundlegate.catalog.search.finder import Finder
from bundlegate.catalog.search_tools import NAMES, SEARCH_TOOLS
from bundlegate.catalog.snapshot import Catalog
from bundlegate.core.payloads import Payload
from bundlegate.gateway.calls.pipeline import Context
from bundlegate.gateway.endpoint.calling import Exchange
from bundlegate.gateway.telemetry.audit import audit
from bundlegate.protocol import responses, versions
from bundlegate.protocol.results import completed
from bundlegate.schemas.contract import Shape
from bundlegate.sources.call_headers import request_id_of
from bundlegate.sources.failure_reasons import FailureReason
from bundlegate.sources.interface import invalid_arguments
from bundlegate_contract.search_schema import CallToolArguments, SearchToolsArguments
from bundlegate_contract.tool_result_schema import TextBlock

_SEARCH = Shape(SearchToolsArguments, "search", in_defs=True)
_CALL = Shape(CallToolArguments, "search", in_defs=True)
_BAD_CALL = FailureReason("The arguments of call_tool itself are not valid.")
_COPIES_OF_A_RESULT = 4  # as text and as structure, before and after it is encoded


class DirectCall(NamedTuple):
    name: str
    payload: Payload
    exchange: Exchange


class Searching:
    def __init__(self, paths: frozenset[str], finder: Finder, catalog: Callable[[], Catalog | None]) -> None:
        self._paths = paths
        self._finder = finder
        self._catalog = catalog

    def has(self, path: str, name: str) -> bool:
        return name in NAMES and path in self._paths

    async def answer(self, name: str, payload: Payload, version: str, exchange: Exchange) -> bytes | DirectCall:
        """A result, or the call to make. There must be a catalog."""
        if name == SEARCH_TOOLS:
            given = payload.unread.read().value if payload.unread else payload.value["params"].get("arguments")
            return await self._search(_without_nulls(given or {}), version, exchange.context)
        given, payload = payload.unwrapped(("params", "arguments"), "arguments")
        context = exchange.context
        if problems := _CALL.problems(given := _without_nulls(given)):
            who = context.caller, context.resource.path, None, request_id_of(context.headers)
            audit("tools/call", *who, "invalid_arguments", 0, _BAD_CALL, sent=False, cancelled=False)
            return _refusal(problems, version)
        payload.value["params"]["name"] = given["name"]
        return DirectCall(given["name"], payload, replace(exchange, context=replace(context, mirrors_arguments=False)))

    async def _search(self, given: dict[str, Any], version: str, context: Context) -> bytes:
        if problems := _SEARCH.problems(given):
            return _refusal(problems, version)
        wanted = _SEARCH.build(given)
        audience = Audience(context.resource.path, context.caller.scopes, version == versions.STATELESS)
        names = await self._finder.ranked(self._current(), audience, wanted.query, wanted.limit)
        # The catalog may have changed meanwhile, and only the present one says what may be seen.
        found = [entry for name in names if (entry := self._current().definition(name, audience))]
        context.account.take(_COPIES_OF_A_RESULT * sum(map(len, found)))
        text = b'{"tools":[%b]}' % b",".join(found)
        block = TextBlock.model_construct(type="text", text=text.decode())
        return responses.call_result(completed("ok", [block], text), version)

    def _current(self) -> Catalog:
        catalog = self._catalog()
        assert catalog
        return catalog


def _without_nulls(arguments: dict[str, Any]) -> dict[str, Any]:
    """Models send null for what they leave out."""
    return {key: value for key, value in arguments.items() if value is not None}


def _refusal(problems: str, version: str) -> bytes:
    return responses.call_result(invalid_arguments(f"- {problems}"), version)
