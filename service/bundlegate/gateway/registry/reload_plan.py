"""Carries each bundle's last good list over to another configuration, and changes nothing that is served."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from bundlegate.catalog.admission.verdicts import Refusal
from bundlegate.catalog.policy import Policy
from bundlegate.catalog.snapshot import unservable
from bundlegate.catalog.tools import Bundle
from bundlegate.config.bundles import kind_of, locator_of
from bundlegate.core.offload import admitting
from bundlegate.gateway.registry.configured_bundles import ConfiguredBundle, config_error
from bundlegate.gateway.registry.state import BundleStates, Copies, Copy
from bundlegate.sources.interface import FetchError
from bundlegate_contract.config_schema import Config


@dataclass(frozen=True, slots=True)
class ReloadPlan:
    config: Config
    feeds: dict[str, ConfiguredBundle]
    policy: Policy
    copies: dict[str, Copies]


async def succession(
    states: BundleStates, earlier: Mapping[str, ConfiguredBundle], config: Config, feeds: dict[str, ConfiguredBundle]
) -> ReloadPlan:
    """`states` must take no new copy meanwhile. Raises ConfigError if a bundle that is served could no longer be."""
    policy = states.policy if states.policy.is_that_of(config) else await admitting(Policy, config)
    copies = {}
    for id_, feed in feeds.items():
        entry = states.entries.get(id_)
        held = Copies(entry.serving, entry.latest) if entry else Copies(None, None)
        if not (entry and feed.is_like(earlier[id_])):
            copies[id_] = await _judged_again(held, earlier.get(id_), feed, policy)
        else:
            copies[id_] = held if policy is states.policy else await admitting(placed_again, held, policy)
    served = {id_: each.serving.placed for id_, each in copies.items() if each.serving}
    optional = [id_ for id_, feed in feeds.items() if feed.settings.optional]
    for id_, findings in (await admitting(unservable, {}, served, optional)).items():
        if id_ not in optional:
            raise config_error(f"{feeds[id_].key} could no longer be served beside the others:", findings)
        copies[id_] = copies[id_]._replace(serving=None)
    return ReloadPlan(config, feeds, policy, copies)


def placed_again(held: Copies, policy: Policy) -> Copies:
    placed = {bundle: policy.place(bundle) for bundle in {copy.bundle for copy in held if copy}}
    return Copies(*(copy and replace(copy, placed=placed[copy.bundle]) for copy in held))


async def _judged_again(
    held: Copies, earlier: ConfiguredBundle | None, feed: ConfiguredBundle, policy: Policy
) -> Copies:
    """From the text that is known, so that `exclude` works while the source is down."""
    known = held.serving or held.latest
    if feed.pin is not None:
        copy = Copy(
            await admitting(lambda: policy.place(feed.admitted_pin(known.bundle if known else None))),
            "pin",
            time.time(),
        )
        return Copies(held.serving and copy, copy)
    if known is None or earlier is None:
        return Copies(None, None)
    is_same_kind = kind_of(earlier.settings) == kind_of(feed.settings)
    verdict = await admitting(feed.admitted, known.bundle.received, known.bundle) if is_same_kind else None
    if isinstance(verdict, Bundle):
        copy = replace(known, placed=await admitting(policy.place, verdict), etag=None, stays_out_of_redis=True)
        return Copies(held.serving and copy, copy)
    # `exclude` must take effect, also where what it leaves cannot be served.
    if verdict is None or held.serving is None or _is_emptied(verdict, earlier, feed):
        return Copies(None, None)
    # The service may have moved on already, to a list that only the new settings admit.
    try:
        verdict = await admitting(feed.admitted, (await feed.source.fetch(None)).text or b"", known.bundle)
    except FetchError:
        if locator_of(earlier.settings) != locator_of(feed.settings):
            return Copies(None, None)
    if isinstance(verdict, Refusal):
        raise config_error(f"{feed.key} would lose its list, which these settings refuse:", verdict.findings)
    copy = Copy(await admitting(policy.place, verdict), "fetch", time.time())
    return Copies(copy, copy)


def _is_emptied(refusal: Refusal, earlier: ConfiguredBundle, feed: ConfiguredBundle) -> bool:
    selections = {(each.terms.include, each.terms.exclude) for each in (earlier, feed)}
    if refusal.findings[0].rule == "nothing-served":
        return len(selections) > 1
    old = earlier.settings
    is_narrower = set(feed.settings.exclude) > set(old.exclude)
    is_otherwise_alike = feed.settings.model_copy(update={"exclude": old.exclude}) == old
    return is_narrower and is_otherwise_alike and replace(feed.terms, exclude=earlier.terms.exclude) == earlier.terms
