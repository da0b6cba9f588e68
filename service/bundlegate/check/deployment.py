"""Reviews every bundle of a configuration, as a gateway that starts with it would meet them."""

import asyncio
import re
from collections.abc import Collection
from dataclasses import replace

from bundlegate.admission.claims import settle
from bundlegate.admission.manifest import Terms
from bundlegate.catalog.policy import Policy, unmatched_patterns
from bundlegate.catalog.tools import Catalog
from bundlegate.check.review import Review, reported, review
from bundlegate.findings import finding
from bundlegate.jsontext import pointer, shown
from bundlegate.sources.tool_service.fetching import FetchError, ManifestSource, sources_of
from bundlegate_contract.config_schema import Config

_UNMATCHED = "rule-matches-nothing"


def review_deployment(config: Config, ignored: Collection[str]) -> tuple[list[Review], dict[str, str]]:
    """A review of each bundle that answered, and for each of the others the reason."""
    reviews, unreachable = [], {}
    for bundle, fetched in zip(config.bundles, asyncio.run(_fetch_all(config)), strict=True):
        if isinstance(fetched, bytes):
            reviews.append(review(bundle.id, fetched, Terms.of(bundle, config.limits, Policy(config)), ignored))
        elif fetched.findings:
            reviews.append(Review(bundle.id, tuple(map(reported, fetched.findings))))
        else:
            unreachable[bundle.id] = str(fetched)
    reviews = _with_clashes(reviews)
    # A pattern may be meant for a tool of the very bundle that is missing.
    if _UNMATCHED not in ignored and not unreachable and all(each.bundle for each in reviews):
        reviews.append(_of_patterns(config, Catalog.of(each.bundle for each in reviews if each.bundle)))
    return reviews, unreachable


def _of_patterns(config: Config, catalog: Catalog) -> Review:
    findings = []
    for key, pattern in unmatched_patterns(config, catalog.tools):
        message = f"{key} has {shown(pattern)}, which matches no enabled tool or alias. Correct it, or remove it."
        findings.append(reported(finding(_UNMATCHED, pointer(re.findall(r"\w+", key)), None, message, "warning")))
    return Review("the configuration", tuple(findings), is_bundle=False)


def _with_clashes(reviews: list[Review]) -> list[Review]:
    clashes = settle({}, {each.name: each.bundle for each in reviews if each.bundle})
    return [
        replace(each, findings=(*map(reported, clashes[each.name]), *each.findings), bundle=None)
        if each.name in clashes
        else each
        for each in reviews
    ]


async def _fetch_all(config: Config) -> list[bytes | FetchError]:
    return await asyncio.gather(*map(_fetch, sources_of(config).values()))


async def _fetch(source: ManifestSource) -> bytes | FetchError:
    try:
        return (await source.fetch()).text or b""
    except FetchError as error:
        return error
