"""Reviews every bundle of a configuration, as a gateway that starts with it would meet them."""

import asyncio
from collections.abc import Collection
from dataclasses import replace

from bundlegate.admission.claims import settle
from bundlegate.admission.manifest import Terms
from bundlegate.checking.review import Review, errors, review
from bundlegate.policy import Policy
from bundlegate.sources import FetchError, ManifestSource, sources_of
from bundlegate_contract.config_schema import Config


def review_deployment(config: Config, ignored: Collection[str]) -> tuple[list[Review], dict[str, str]]:
    """A review of each bundle that answered, and for each of the others the reason."""
    reviews, unreachable = [], {}
    for bundle, fetched in zip(config.bundles, asyncio.run(_fetch_all(config)), strict=True):
        if isinstance(fetched, bytes):
            reviews.append(review(bundle.id, fetched, Terms.of(bundle, config.limits, Policy(config)), ignored))
        elif fetched.findings:
            reviews.append(Review(bundle.id, errors(fetched.findings)))
        else:
            unreachable[bundle.id] = str(fetched)
    return _with_clashes(reviews), unreachable


def _with_clashes(reviews: list[Review]) -> list[Review]:
    clashes = settle({}, {each.name: each.bundle for each in reviews if each.bundle})
    return [replace(each, remarks=errors(clashes.get(each.name, ())) + each.remarks) for each in reviews]


async def _fetch_all(config: Config) -> list[bytes | FetchError]:
    return await asyncio.gather(*map(_fetch, sources_of(config).values()))


async def _fetch(source: ManifestSource) -> bytes | FetchError:
    try:
        return (await source.fetch()).text or b""
    except FetchError as error:
        return error
    finally:
        await source.upstream.close()
