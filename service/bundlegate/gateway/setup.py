"""Builds the parts of a gateway that follow from one configuration, reusing those that a reload leaves unchanged.

Optional parts are imported where they are made, so that a gateway without them starts sooner and stays smaller.
"""

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING

from pydantic import ConfigDict

from bundlegate.catalog.own_tools import own_tools
from bundlegate.config.files import key_files, stamps_of
from bundlegate.config.people import needs_store
from bundlegate.gateway.endpoint.access import AccessCheck
from bundlegate.gateway.state.opening import Stores
from bundlegate.sources.interface import RelayingSource, Source
from bundlegate.sources.kinds import source_of
from bundlegate_contract.config_schema import BundleConfig, Config, Limits

if TYPE_CHECKING:
    from bundlegate.config.embeddings import Endpoint
    from bundlegate.gateway.calls.rate_limits import RateLimits
    from bundlegate.gateway.guards.steps import GuardSteps
    from bundlegate.gateway.pages.login import Login
    from bundlegate.gateway.registry.redis_client import Client
    from bundlegate.gateway.state.store import Store
    from bundlegate.gateway.user_auth.setup import UserAuth

# Only translation, admission and the pipeline read these settings. A change of any other needs a new source.
_NOT_USED_BY_SOURCES = {
    *("include", "exclude", "name_prefix", "optional", "pinned_file", "output_schemas", "overrides"),
    *("trusted_origins", "ignore_manifest_endpoints", "lenient_arguments", "assert_formats", "max_concurrent_calls"),
    *("overlay", "default_timeout_millis", "max_timeout_millis"),
}


class _SharedLimits(Limits):
    """Mutable limits that all sources share, so that a reload can change them without closing any connection."""

    model_config = ConfigDict(frozen=False)


class Setup:
    """Building a Setup starts nothing and leaves `previous` unchanged, so it can be discarded. Raises ConfigError."""

    def __init__(self, access_check: AccessCheck, redis: "Client | None", previous: "Setup | None" = None) -> None:
        self.replaced = asyncio.Event()
        """This is set when a reload has put another Setup into force."""
        self.access_check = access_check
        config = self.config = access_check.config
        self.resources = access_check.resources
        self.issuer_keys = access_check.issuer_keys
        self._shared_limits: Limits = previous._shared_limits if previous else _SharedLimits(**_by_key(config.limits))
        self._source_settings = {bundle.id: _settings_in_source(bundle, config) for bundle in config.bundles}
        if previous and config.limits.max_json_depth != previous.config.limits.max_json_depth:
            self._shared_limits = _SharedLimits(**_by_key(config.limits))
        self.sources: dict[str, Source] = {}
        with_shared_limits = config.model_copy(update={"limits": self._shared_limits})
        for index, bundle in enumerate(config.bundles):
            if previous and previous._source_settings.get(bundle.id) == self._source_settings[bundle.id]:
                self.sources[bundle.id] = previous.sources[bundle.id]
            else:
                self.sources[bundle.id] = source_of(bundle, f"bundles[{index}]", with_shared_limits)
        self.relaying = {id_: source for id_, source in self.sources.items() if isinstance(source, RelayingSource)}
        self.search_paths = frozenset(view.path for view in config.views if view.search)
        self.embeddings: list[Endpoint] = []
        if self.search_paths:
            from bundlegate.config.embeddings import endpoints_of

            self.embeddings = endpoints_of(config)
            # These are imported here because a reload builds its Setup on a thread, and numpy is slow to import.
            import_module("bundlegate.catalog.search.finder")
            if self.embeddings:
                import_module("bundlegate.catalog.search.vectors")
        self.rate_limits: RateLimits | None = None
        if config.rate_limits:
            from bundlegate.gateway.calls import rate_limits

            self.rate_limits = rate_limits.RateLimits(config, redis, previous.rate_limits if previous else None)
        self.stores: Stores = Stores(config, redis, previous.stores if previous else None)
        self.store: Store | None = self.stores.opened() if needs_store(config) else None
        self.own_tools = own_tools(config)
        if self.own_tools:
            import_module("bundlegate.gateway.endpoint.own_tools")
        self.guards: GuardSteps | None = None
        if config.guards:
            from bundlegate.gateway.guards import steps

            self.guards = steps.GuardSteps(config, self.store)
        self.user_auth: UserAuth | None = None
        self.login: Login | None = None
        self._set_up_people(previous.user_auth if previous else None)

    def _set_up_people(self, earlier: "UserAuth | None") -> None:
        config, store, keys, issuer = self.config, self.store, self.issuer_keys, None
        if config.login and keys:
            from bundlegate.gateway.auth.issuer import Issuer

            issuer = Issuer(config, keys)
        # The stored accounts need a new key even while no bundle uses them.
        has_accounts_to_rekey = issuer and config.state.previous_keys
        if earlier or has_accounts_to_rekey or config.signing_key_file or any(it.user_auth for it in config.bundles):
            from bundlegate.gateway.user_auth import setup

            self.user_auth = setup.UserAuth(config, self.sources, store, issuer, earlier)
        if issuer and store and keys:
            from bundlegate.gateway.pages import login

            self.login = login.Login(config, store, issuer, keys, self.resources[0], self.user_auth)

    def share_limits(self) -> None:
        """Puts this configuration's limits into force for the sources, including those that were reused."""
        for field, value in self.config.limits:
            setattr(self._shared_limits, field, value)


def _by_key(limits: Limits) -> dict[str, int]:
    return limits.model_dump(by_alias=True)


def _settings_in_source(bundle: BundleConfig, config: Config) -> object:
    """Returns the settings that are built into a source. While they stay equal, a reload keeps that source."""
    fixed = [override.fixed_arguments for override in bundle.overrides.values() if override.fixed_arguments]
    own = bundle.model_dump(exclude=_NOT_USED_BY_SOURCES)
    return own, fixed, stamps_of(key_files(bundle)), config.manifest_timeout_millis, config.limits.max_json_depth
