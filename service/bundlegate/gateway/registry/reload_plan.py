"""Works out what each bundle will serve under a new configuration, without changing what is served now."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from bundlegate.catalog.admission.verdicts import Refusal
from bundlegate.catalog.claims import unservable
from bundlegate.catalog.policy import PlacedBundle, Policy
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
    bundles: dict[str, ConfiguredBundle]
    policy: Policy
    copies: dict[str, Copies]


async def plan_reload(
    states: BundleStates, earlier: Mapping[str, ConfiguredBundle], config: Config, bundles: dict[str, ConfiguredBundle]
) -> ReloadPlan:
    """Plans a reload, during which `states` must not change. Raises ConfigError if a served bundle would be lost."""
    policy = states.policy if states.policy.is_that_of(config) else await admitting(Policy, config)
    copies = {}
    for id_, configured in bundles.items():
        entry = states.entries.get(id_)
        held = Copies(entry.serving, entry.latest) if entry else Copies(None, None)
        if not (entry and configured.has_same_settings(earlier[id_])):
            copies[id_] = await _readmitted(held, earlier.get(id_), configured, policy)
        else:
            copies[id_] = held if policy is states.policy else await admitting(placed_again, held, policy)
    served = {id_: each.serving.placed for id_, each in copies.items() if each.serving}
    kept = {id_: _with_served_names(placed, states) for id_, placed in served.items()}
    optional = [id_ for id_, configured in bundles.items() if configured.settings.optional]
    for id_, findings in (await admitting(unservable, kept, served, optional)).items():
        if id_ not in optional:
            remedy = ". You can add the name to either bundle's exclude" if findings[0].rule == "name-taken" else ""
            raise config_error(f"{bundles[id_].key} ({id_}) cannot be served with these settings{remedy}:", findings)
        copies[id_] = copies[id_]._replace(serving=None)
    return ReloadPlan(config, bundles, policy, copies)


def _with_served_names(placed: PlacedBundle, states: BundleStates) -> PlacedBundle:
    """Keeps the claims to the names that the bundle serves already, which it does not lose to a newcomer."""
    serving = states.entries[placed.id].serving if placed.id in states.entries else None
    served = serving.placed.claims if serving else {}
    return replace(placed, claims={name: claim for name, claim in placed.claims.items() if name in served})


def placed_again(held: Copies, policy: Policy) -> Copies:
    placed = {bundle: policy.place(bundle) for bundle in {copy.bundle for copy in held if copy}}
    return Copies(*(copy and replace(copy, placed=placed[copy.bundle]) for copy in held))


async def _readmitted(
    held: Copies, earlier: ConfiguredBundle | None, configured: ConfiguredBundle, policy: Policy
) -> Copies:
    """Admits a bundle's known list under its new settings, so that `exclude` works even while the source is down."""
    known = held.serving or held.latest
    if configured.pin is not None:
        copy = Copy(
            await admitting(lambda: policy.place(configured.admitted_pin(known.bundle if known else None))),
            "pin",
            time.time(),
        )
        return Copies(held.serving and copy, copy)
    if known is None or earlier is None:
        return Copies(None, None)
    is_same_kind = kind_of(earlier.settings) == kind_of(configured.settings)
    verdict = await admitting(configured.admitted, known.bundle.received, known.bundle) if is_same_kind else None
    has_moved = locator_of(earlier.settings) != locator_of(configured.settings)
    known = replace(known, is_of_earlier_address=known.is_of_earlier_address or has_moved)
    if isinstance(verdict, Bundle):
        copy = replace(known, placed=await admitting(policy.place, verdict), etag=None, stays_out_of_redis=True)
        return Copies(held.serving and copy, copy)
    # An `exclude` must take effect even if the rest of the list cannot be served. The bundle then serves nothing.
    if verdict is None or held.serving is None or _is_emptied(verdict, earlier, configured):
        return Copies(None, None)
    # The service may already offer a newer list, which only the new settings admit.
    try:
        text = await configured.completed(fetched := await configured.source.fetch(None), known.stand_in_for(fetched))
        verdict = await admitting(configured.admitted, text, known.bundle)
    except FetchError:
        if has_moved:
            return Copies(None, None)
    if isinstance(verdict, Refusal):
        raise config_error(f"{configured.key} would lose its list, which these settings refuse:", verdict.findings)
    copy = Copy(await admitting(policy.place, verdict), "fetch", time.time())
    return Copies(copy, copy)


def _is_emptied(refusal: Refusal, earlier: ConfiguredBundle, configured: ConfiguredBundle) -> bool:
    """Tells whether the list was refused only because the operator now selects other tools from it.

    That is so if a changed `include` or `exclude` leaves no tool, or if a longer `exclude` is the only change.
    """
    selections = {(each.admission.include, each.admission.exclude) for each in (earlier, configured)}
    if refusal.findings[0].rule == "nothing-served":
        return len(selections) > 1
    old = earlier.settings
    is_narrower = set(configured.settings.exclude) > set(old.exclude)
    is_otherwise_alike = configured.settings.model_copy(update={"exclude": old.exclude}) == old
    return (
        is_narrower
        and is_otherwise_alike
        and replace(configured.admission, exclude=earlier.admission.exclude) == earlier.admission
    )
