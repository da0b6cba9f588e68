"""Runs the table of `check --cases` through the gateway's own rules. It calls no tool and no hook, and asks nobody."""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO, NoReturn

from bundlegate.catalog.snapshot import Catalog
from bundlegate.cli.inputs import unusable_config
from bundlegate.core import jsontext, yamltext
from bundlegate.core.findings import Finding, finding
from bundlegate.core.memory import Account, MemoryBudget
from bundlegate.gateway.auth.scopes import with_implied
from bundlegate.gateway.calls.arguments import check_arguments
from bundlegate.gateway.guards.guarded_call import GuardedCall
from bundlegate.gateway.guards.masks import choose_masks, refuse_written_mask
from bundlegate.gateway.guards.rules import apply_rules
from bundlegate.protocol import versions
from bundlegate.protocol.callers import Caller
from bundlegate.protocol.requests import Request
from bundlegate.schemas.contract import Shape
from bundlegate.schemas.faults import listed
from bundlegate.sources.interface import Call
from bundlegate_contract.config_schema import Auth, Config
from bundlegate_contract.guard_cases_schema import Case, CaseCaller, GuardCases

CASE_FAILED = "case-failed"
_CASES = Shape(GuardCases, "guard-cases")
_MAX_DEPTH = 100


class _Nobody:
    path = ""

    def peer_of(self, call: Call) -> NoReturn:
        raise AssertionError("no rule asks the caller")


def read_cases(file: BinaryIO) -> list[Case]:
    try:
        document = yamltext.decode(file.read(), _MAX_DEPTH)
    except yamltext.YamlError as error:
        raise unusable_config(file, str(error)) from None
    document = {"cases": document} if isinstance(document, list) else document
    for case in cases if isinstance(cases := jsontext.value_at(document, ("cases",)), list) else ():
        for holder in (jsontext.value_at(case, ("caller",)), case):
            for key in [key for key, value in holder.items() if value is None] if isinstance(holder, dict) else ():
                del holder[key]
    if problems := _CASES.problems(document):
        raise unusable_config(file, f"{problems}.")
    return _CASES.build(document).cases


def failed_cases(cases: list[Case], catalog: Catalog, config: Config) -> Iterator[Finding]:
    async def judge_all() -> list[tuple[str, str, list[str]]]:
        return [await _judged(case, catalog, config) for case in cases]

    for index, (case, (verdict, why, guards)) in enumerate(zip(cases, asyncio.run(judge_all()), strict=True)):
        name = f"Case {index + 1}{f' ({case.name})' if case.name else ''}"
        if verdict != case.expect:
            problem = f"{name} expects {case.expect}, but the verdict is {verdict}. {why}"
        elif case.guard and case.guard not in guards:
            problem = f"{name} is {verdict}, but not under the guard {jsontext.shown(case.guard)}. {why}"
        else:
            continue
        yield finding(CASE_FAILED, f"/cases/{index}", case.tool, problem.strip())


async def _judged(case: Case, catalog: Catalog, config: Config) -> tuple[str, str, list[str]]:
    """The verdict, its reason, and the guards that have brought it about."""
    caller = _caller_of(case.caller, config)
    if (placed := catalog.find(config.public_path, case.tool)) is None:
        return "unknown_tool", "No tool has that name.", []
    if placed.fit and (misfits := placed.fit.misfits):
        return "forbidden", misfits[0].problem, [misfit.guard for misfit in misfits]
    if placed.placement.is_closed or not placed.placement.scopes <= caller.scopes:
        return "forbidden", "The setting access does not open the tool to this caller.", []
    bundle = next(each for each in config.bundles if each.id == placed.tool.bundle_id)
    request, account = Request(versions.STATELESS, method="tools/call"), Account(MemoryBudget(2**62))
    call = Call(placed.tool, request, {}, caller, "", account, _Nobody())
    check = partial(check_arguments, call.account, bundle, config.limits.max_json_depth)
    faults, call.arguments = await check((placed.fit or placed.tool).arguments, jsontext.encode(case.arguments))
    if faults:
        return "invalid_arguments", listed(faults), []
    guarded = GuardedCall(call, placed, bundle, check)
    refusal = await apply_rules(guarded)
    if not refusal and (first_mask := next((guard.name for guard in config.guards if guard.mask), None)):
        refusal = await refuse_written_mask(guarded, first_mask)
    if refusal:
        return refusal.outcome, call.cause.reason if call.cause else "", [guarded.report.blocked_by or ""]
    await choose_masks(guarded)
    await guarded.applying("hook")
    verdict = "awaiting_approval" if await guarded.applying("approve") else "allowed"
    applied = list(guarded.report.applied)
    return verdict, f"These guards apply: {', '.join(applied)}." if applied else "No guard applies.", applied


def _caller_of(given: CaseCaller, config: Config) -> Caller:
    implied = config.auth.implied_scopes if isinstance(config.auth, Auth) else {}
    claims: dict[str, Any] = given.claims | ({"sub": given.subject} if given.subject else {})
    return Caller(given.subject, with_implied(given.scopes, implied), claims)
