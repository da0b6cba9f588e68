"""Reviews every bundle of a configuration, as a gateway would find them when it starts."""

import asyncio
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import BinaryIO

from bundlegate.catalog.admission.verdicts import AdmissionSettings, Refusal
from bundlegate.catalog.claims import unservable
from bundlegate.catalog.diff.change import Change, text_lines, worst_first
from bundlegate.catalog.diff.tally import all_changes, version_of
from bundlegate.catalog.guards.fitting import GUARD_MISFIT, argument_names
from bundlegate.catalog.policy import PlacedBundle, Policy
from bundlegate.catalog.snapshot import Catalog
from bundlegate.catalog.tools import Bundle
from bundlegate.cli.check.review import Review, review
from bundlegate.config.deadlines import deadlines_of
from bundlegate.config.people import can_keep_tasks
from bundlegate.core.findings import Finding, finding
from bundlegate.core.guesses import did_you_mean
from bundlegate.core.jsontext import pointer, shown
from bundlegate.gateway.auth.authenticator import static_callers
from bundlegate.gateway.registry.configured_bundles import ConfiguredBundle, configured_bundles
from bundlegate.gateway.registry.drift import as_if_pulled
from bundlegate.net.egress import Egress
from bundlegate.sources.call_headers import missing_claim
from bundlegate.sources.interface import FetchError, Source
from bundlegate.sources.kinds import fetch_once, sources_of
from bundlegate_contract.config_schema import Auth, BundleConfig, Config

_MAX_EXCERPT = 300
_CLOSED = "closed-tool"
_UNREACHABLE = "optional-unreachable"
_UNMATCHED = "rule-matches-nothing"


def review_deployment(
    config: Config, admission: Mapping[str, AdmissionSettings], ignored: Collection[str], cases: BinaryIO | None = None
) -> tuple[list[Review], dict[str, str]]:
    """Returns a review of each bundle that answered or is optional, and the fetch error of each other bundle."""
    if config.redis_url:
        from bundlegate.gateway.registry import redis_client  # redis is slow to import, and most checks do not need it.

        redis_client.connect(config.redis_url)
    reviews, unreachable, sources = [], {}, sources_of(config)
    if config.signing_key_file or any(bundle.user_auth for bundle in config.bundles):
        from bundlegate.gateway.user_auth.setup import UserAuth

        UserAuth(config, sources, None, None).serve_lists()  # it also reads the keys, as a start does
    bundles = configured_bundles(config, sources, admission)
    for bundle, fetched in zip(config.bundles, asyncio.run(_fetch_all(sources.values())), strict=True):
        configured = bundles[bundle.id]
        if isinstance(text := fetched if configured.pin is None else configured.pin, bytes):
            file, millis = bundle.pinned_file or bundle.openapi_file, deadlines_of(bundle, config).cap_millis
            own = review(
                bundle.id,
                configured.translate(text),
                configured.admission,
                ignored,
                max_timeout_millis=millis,
                file=file,
            )
            drift = _of_drift(configured, own.bundle, fetched) if own.bundle and configured.pin is not None else ()
            reviews.append(replace(own, findings=(*own.findings, *(f for f in drift if f.rule not in ignored))))
        elif text.findings:
            reviews.append(Review(bundle.id, text.findings))
        elif bundle.optional:
            reviews.append(Review(bundle.id, () if _UNREACHABLE in ignored else (_of_unreachable(text),)))
        else:
            unreachable[bundle.id] = str(text)
    for index, guard in enumerate(config.guards):
        if guard.hook:
            Egress.of(guard.hook, f"guards[{index}].hook")  # it reads the certificates, as a start does
    policy = Policy(config)
    placed = {each.name: policy.place(each.bundle) for each in reviews if each.bundle}
    optional = {bundle.id: bundle.name_prefix for bundle in config.bundles if bundle.optional}
    refusals = unservable({}, placed, optional)
    served = {id_: bundle for id_, bundle in placed.items() if id_ not in refusals}
    absent = sources.keys() - served.keys()
    catalog = Catalog(served.values(), policy, absent_prefixes=[optional[id_] for id_ in absent & optional.keys()])
    settings = {bundle.id: bundle for bundle in config.bundles}
    found = {
        id_: (
            *_of_closed_tools(each),
            *_of_claims(each, settings[id_], config),
            *_of_jobs(each.bundle, config),
            *catalog.offers.clashes.get(id_, ()),
        )
        for id_, each in placed.items()
    }
    in_context = {id_: [each for each in findings if each.rule not in ignored] for id_, findings in found.items()}
    reviews = [
        replace(each, findings=(*refusals.get(each.name, ()), *each.findings, *in_context.get(each.name, ())))
        for each in reviews
    ]
    # While a required bundle is missing, an unmatched pattern may be meant for its tools, so none is reported.
    if _UNMATCHED not in ignored and absent <= optional.keys():
        reviews.append(_of_patterns(catalog.unmatched_patterns, [*_unknown_arguments(policy, catalog)]))
    if cases and not unreachable:
        reviews.append(_of_cases(cases, catalog, config))
    return reviews, unreachable


def _of_cases(file: BinaryIO, catalog: Catalog, config: Config) -> Review:
    from bundlegate.cli.check.guard_cases import failed_cases, read_cases

    findings = tuple(failed_cases(cases := read_cases(file), catalog, config))
    return Review(file.name, findings, (f"{len(cases) - len(findings)} of {len(cases)} cases pass.",), is_bundle=False)


def _of_unreachable(error: FetchError) -> Finding:
    message = f"Its source cannot be fetched: {error}. It is optional, so a gateway starts without it."
    return finding(_UNREACHABLE, "", None, message, "warning")


def _of_drift(configured: ConfiguredBundle, pinned: Bundle, fetched: bytes | FetchError) -> list[Finding]:
    if isinstance(fetched, FetchError):
        message = f"Its source cannot be fetched: {fetched}. A gateway serves pinnedFile all the same."
        return [finding("pin-unreachable", "", None, message, "warning")]
    if isinstance(live := as_if_pulled(configured, pinned, fetched), Refusal):
        reasons = [(found.tool, f"would be refused ({found.rule}): {found.message}") for found in live.findings]
    else:
        changes = worst_first(all_changes(version_of(pinned), version_of(live), configured.admission.limits))
        reasons = [(each.tool, _drifted(each)) for each in changes]
    return [finding("pin-drifted", "", tool, f"The live source {reason}", "warning") for tool, reason in reasons]


def _drifted(change: Change) -> str:
    """Drift is never called compatible, because new wording can turn a harmless tool into a harmful one."""
    verdict = "" if change.verdict == "compatible" else f"{change.verdict}, "
    texts = "".join(f" {label.capitalize()}: {line}" for label, line in text_lines(change, _MAX_EXCERPT))
    return f"has drifted ({verdict}{change.rule}): {change.message}{texts}"


def _of_claims(placed: PlacedBundle, settings: BundleConfig, config: Config) -> Iterator[Finding]:
    """Warns of each static token that may call the bundle but lacks a claim that identityHeaders or userAuth needs."""
    if not isinstance(auth := config.auth, Auth):
        return
    needed = {each.placement.scopes for each in placed.by_name.values() if not each.placement.is_closed}
    for caller in static_callers(auth).values():
        if any(scopes <= caller.scopes for scopes in needed) and (claim := missing_claim(settings, caller)):
            message = f"The token of {shown(caller.subject or '')} lacks the claim {claim}, so its calls are refused."
            yield finding("missing-claim", "", None, f"{message} Add it to that token's claims.", "warning")


def _of_jobs(bundle: Bundle, config: Config) -> Iterator[Finding]:
    if not can_keep_tasks(config) and (tool := next((t for t in bundle.tools if t.has_jobs), None)):
        message = f"{shown(tool.name)} has jobs, but with redisUrl and no state.key a client waits and gets no task."
        yield finding("jobs-without-tasks", "", None, f"{message} Set state.key, of 32 characters or more.", "warning")


def _of_closed_tools(placed: PlacedBundle) -> list[Finding]:
    message = "No rule in access opens this tool, so nobody can call it. Add one."
    claims = placed.bundle.claims
    findings = [finding(_CLOSED, claims[name].pointer, name, message, "warning") for name in placed.unopened]
    for tool, misfit in placed.misfits:
        place = claims[tool.name].pointer if tool.kind == "tool" else ""
        findings.append(finding(GUARD_MISFIT, place, tool.name, f"{misfit.problem} So nobody can call it."))
    return findings


def _unknown_arguments(policy: Policy, catalog: Catalog) -> Iterator[Finding]:
    """A name in `record` or in has() closes no tool, so a misspelt one shows only in that none of the tools has it."""
    for index, guard in enumerate(policy.guards):
        paths = (read.path for each in guard.expressions for read in each.reads if read.only_presence)
        wanted = [*(guard.settings.record or ()), *(path[1] for path in paths if path[0] == "args")]
        entries = (each for bundle in catalog.bundles for each in (*bundle.by_name.values(), *bundle.offers))
        tools = [each.tool for each in entries if guard in each.placement.guards] if wanted else []
        known = {name for tool in tools for name in argument_names(tool)}
        for name in dict.fromkeys(wanted) if tools else ():
            if name not in known and name.partition(".")[0] not in known:
                message = f"guards[{index}] names the argument {shown(name)}, which none of its tools has."
                yield finding(_UNMATCHED, f"/guards/{index}", None, message + did_you_mean(name, known), "warning")


def _of_patterns(unmatched: list[tuple[str, str]], findings: list[Finding]) -> Review:
    for key, pattern in unmatched:
        message = f"{key} has {shown(pattern)}, which matches no enabled tool or alias. Correct it, or remove it."
        findings.append(finding(_UNMATCHED, pointer(re.findall(r"\w+", key)), None, message, "warning"))
    return Review("the configuration", tuple(findings), is_bundle=False)


async def _fetch_all(sources: Iterable[Source]) -> list[bytes | FetchError]:
    return await asyncio.gather(*map(_fetch, sources))


async def _fetch(source: Source) -> bytes | FetchError:
    try:
        return await fetch_once(source)
    except FetchError as error:
        return error
