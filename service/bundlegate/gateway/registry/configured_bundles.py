"""What one configuration makes of a bundle: where its list comes from, and how that is judged."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from bundlegate.catalog.admission.bundles import admit
from bundlegate.catalog.admission.translation import Translation
from bundlegate.catalog.admission.updates import SETTING_MOVED, moved_settings
from bundlegate.catalog.admission.verdicts import Refusal, Terms
from bundlegate.catalog.tools import Bundle
from bundlegate.core.errors import ConfigError
from bundlegate.core.findings import Finding
from bundlegate.sources.interface import Source
from bundlegate.sources.kinds import translator_of
from bundlegate.sources.pinning import read_pin
from bundlegate_contract.config_schema import BundleConfig, Config

_MAX_CAUSES = 5


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class ConfiguredBundle:
    key: str
    """The bundle's place in the configuration."""
    settings: BundleConfig
    source: Source
    translate: Callable[[bytes], Translation]
    terms: Terms
    pin: bytes | None

    def admitted(self, text: bytes, earlier: Bundle | None = None) -> Bundle | Refusal:
        """`earlier` is the list that this one would replace. Keep it off the event loop."""
        verdict = admit(self.translate(text), self.terms, earlier, earlier.matches.confirmed if earlier else ())
        return (moved_settings(earlier, verdict) or verdict) if earlier and isinstance(verdict, Bundle) else verdict

    def admitted_from_store(self, text: bytes) -> Bundle | Refusal:
        """A list is stored only while its numbered names are confirmed, so those of a stored one are."""
        return admit(self.translate(text), self.terms, confirmed=None)

    def admitted_pin(self, earlier: Bundle | None = None) -> Bundle:
        """Raises ConfigError."""
        verdict = self.admitted(self.pin or b"", earlier)
        if isinstance(verdict, Refusal):
            remedy = "It should hold what `bundlegate pull` prints"
            if verdict.findings[0].rule == SETTING_MOVED:
                remedy = "The bundle's settings would mean something else for it than for the list that is served"
            elif self.terms.rules and isinstance(
                admit(self.translate(self.pin or b""), replace(self.terms, rules=())), Bundle
            ):
                remedy = "It breaks a company rule. Pin a copy that keeps the rule, or stage the rule"
            raise config_error(f"{self.key}.pinnedFile is refused. {remedy}:", verdict.findings)
        return verdict

    def is_like(self, other: "ConfiguredBundle") -> bool:
        mine, theirs = ((each.settings, each.source, each.terms, each.pin) for each in (self, other))
        return mine == theirs


def configured_bundles(
    config: Config, sources: Mapping[str, Source], terms: Mapping[str, Terms]
) -> dict[str, ConfiguredBundle]:
    """Reads the pinned files. Raises ConfigError."""
    feeds = {}
    for index, bundle in enumerate(config.bundles):
        key, source = f"bundles[{index}]", sources[bundle.id]
        pin = read_pin(bundle, key, config.limits)
        feeds[bundle.id] = ConfiguredBundle(key, bundle, source, source.translate, terms[bundle.id], pin)
    return feeds


def later_configured_bundles(config: Config, sources: Mapping[str, Source]) -> dict[str, ConfiguredBundle]:
    """For sources that may have been made for an earlier configuration. Raises ConfigError."""
    feeds = configured_bundles(config, sources, Terms.by_bundle(config))
    return {id_: replace(feed, translate=translator_of(feed.settings, config.limits)) for id_, feed in feeds.items()}


def config_error(heading: str, findings: tuple[Finding, ...]) -> ConfigError:
    causes = (f"{found.rule} at {found.pointer or 'the root'}: {found.message}" for found in findings[:_MAX_CAUSES])
    return ConfigError("\n".join([heading, *causes]))
