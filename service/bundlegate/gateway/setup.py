"""The parts of a gateway that follow from one configuration. Those that another would make alike are taken over.

Optional parts are imported where they are made, so that a gateway without them starts sooner and stays smaller.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pydantic import ConfigDict

from bundlegate.gateway.endpoint.access import AccessCheck
from bundlegate.sources.interface import RelayingSource, Source
from bundlegate.sources.kinds import source_of
from bundlegate_contract.config_schema import BundleConfig, Config, Limits

if TYPE_CHECKING:
    from bundlegate.config.embeddings import Endpoint
    from bundlegate.gateway.calls.rate_limits import RateLimits
    from bundlegate.gateway.registry.redis_client import Client

# What only translation, admission and the pipeline read. Any other setting of a bundle is built into its source.
_OUTSIDE_THE_SOURCE = {
    *("include", "exclude", "name_prefix", "optional", "pinned_file", "output_schemas", "overrides"),
    *("trusted_origins", "ignore_manifest_endpoints", "lenient_arguments", "assert_formats", "max_concurrent_calls"),
    *("default_timeout_millis", "max_timeout_millis"),
}


class _SharedLimits(Limits):
    """Sources look their sizes up at each use, so new ones cost them no connection."""

    model_config = ConfigDict(frozen=False)


class Setup:
    """Making one starts nothing, and leaves the `previous` one as it is. Raises ConfigError."""

    def __init__(self, door: AccessCheck, redis: "Client | None", previous: "Setup | None" = None) -> None:
        self.door = door
        config = self.config = door.config
        self.resources = door.resources
        self.issuer_keys = door.issuer_keys
        self._shared_limits: Limits = previous._shared_limits if previous else _SharedLimits(**_by_key(config.limits))
        self._recipes = {bundle.id: _recipe(bundle, config) for bundle in config.bundles}
        if previous and config.limits.max_json_depth != previous.config.limits.max_json_depth:
            self._shared_limits = _SharedLimits(**_by_key(config.limits))
        self.sources: dict[str, Source] = {}
        of_sources = config.model_copy(update={"limits": self._shared_limits})
        for index, bundle in enumerate(config.bundles):
            if previous and previous._recipes.get(bundle.id) == self._recipes[bundle.id]:
                self.sources[bundle.id] = previous.sources[bundle.id]
            else:
                self.sources[bundle.id] = source_of(bundle, f"bundles[{index}]", of_sources)
        self.relaying = {id_: source for id_, source in self.sources.items() if isinstance(source, RelayingSource)}
        self.search_paths = frozenset(view.path for view in config.views if view.search)
        self.embeddings: list[Endpoint] = []
        if self.search_paths:
            from bundlegate.config.embeddings import endpoints_of

            self.embeddings = endpoints_of(config)
            # Here, since a reload makes its setup on a thread, and numpy takes long to import.
            import_module("bundlegate.gateway.endpoint.searching")
            if self.embeddings:
                import_module("bundlegate.catalog.search.meanings")
        self.rate_limits: RateLimits | None = None
        if config.rate_limits:
            from bundlegate.gateway.calls import rate_limits

            self.rate_limits = rate_limits.RateLimits(config, redis, previous.rate_limits if previous else None)

    def share_limits(self) -> None:
        for field, value in self.config.limits:
            setattr(self._shared_limits, field, value)


def _by_key(limits: Limits) -> dict[str, int]:
    return limits.model_dump(by_alias=True)


def _recipe(bundle: BundleConfig, config: Config) -> object:
    fixed = [override.fixed_arguments for override in bundle.overrides.values() if override.fixed_arguments]
    own = bundle.model_dump(exclude=_OUTSIDE_THE_SOURCE)
    return own, fixed, config.manifest_timeout_millis, config.limits.max_json_depth
