"""Pairs each bundle's source with the settings by which its lists are translated and admitted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

from bundlegate.catalog.admission.bundles import OVERLAY_FAILED, admit
from bundlegate.catalog.admission.translation import Translation
from bundlegate.catalog.admission.updates import SETTING_MOVED, moved_settings
from bundlegate.catalog.admission.verdicts import AdmissionSettings, Refusal
from bundlegate.catalog.tools import Bundle
from bundlegate.core.errors import ConfigError
from bundlegate.core.findings import Finding, quotable
from bundlegate.core.offload import admitting
from bundlegate.sources.interface import Fetched, Source
from bundlegate.sources.kinds import overlay_of, translator_of
from bundlegate.sources.pinning import read_pin
from bundlegate.sources.unread_lists import with_last_good
from bundlegate_contract.config_schema import BundleConfig, Config

if TYPE_CHECKING:
    from bundlegate.sources.kinds import Overlay

_MAX_FINDINGS = 5


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class ConfiguredBundle:
    key: str
    """The bundle's place in the configuration, such as `bundles[2]`, for error messages."""
    settings: BundleConfig
    source: Source
    translate: Callable[[bytes], Translation]
    admission: AdmissionSettings
    pin: bytes | None
    overlay: "Overlay | None"

    async def completed(self, fetched: Fetched, last_good: bytes | None) -> bytes:
        """Returns the fetched text, in which each list that failed has its last good entries. Raises FetchError."""
        if fetched.unread and last_good:
            return await admitting(with_last_good, fetched.text or b"", last_good)
        # A replica that was ready without a required bundle's tools would take them from its clients.
        if not self.settings.optional:
            fetched.require_tools()
        return fetched.text or b""

    def admitted(self, text: bytes, earlier: Bundle | None = None) -> Bundle | Refusal:
        """Translates and judges a list that would replace `earlier`. This is slow, so run it on a thread."""
        translation = self.translate(text)
        verdict = admit(translation, self.admission, earlier, earlier.matches.confirmed if earlier else ())
        if earlier and isinstance(verdict, Bundle):
            verdict = moved_settings(earlier, verdict) or verdict
        if isinstance(verdict, Bundle):
            return verdict
        names = dict.fromkeys([*(found.tool for found in verdict.findings if found.tool), *translation.bindings])
        return replace(verdict, tools=tuple(map(quotable, islice(names, self.admission.limits.max_tools))))

    def admitted_from_store(self, text: bytes) -> Bundle | Refusal:
        """Judges a list from Redis. Its numbered names count as confirmed, since no other list is ever stored."""
        return admit(self.translate(text), self.admission, confirmed=None)

    def admitted_pin(self, earlier: Bundle | None = None) -> Bundle:
        """Raises ConfigError."""
        verdict = self.admitted(self.pin or b"", earlier)
        if isinstance(verdict, Refusal):
            remedy = "It should hold what `bundlegate pull` prints"
            if verdict.findings[0].rule == SETTING_MOVED:
                remedy = "The bundle's settings would mean something else for it than for the list that is served"
            elif verdict.findings[0].rule == OVERLAY_FAILED:
                remedy = "The bundle's overlay does not fit it"
            elif self.admission.rules and isinstance(
                admit(self.translate(self.pin or b""), replace(self.admission, rules=())), Bundle
            ):
                remedy = "It breaks a company rule. Pin a copy that keeps the rule, or stage the rule"
            raise config_error(f"{self.key}.pinnedFile is refused. {remedy}:", verdict.findings)
        return verdict

    def has_same_settings(self, other: "ConfiguredBundle") -> bool:
        mine, theirs = ((each.settings, each.source, each.admission, each.pin, each.overlay) for each in (self, other))
        return mine == theirs


def configured_bundles(
    config: Config, sources: Mapping[str, Source], admission: Mapping[str, AdmissionSettings] | None = None
) -> dict[str, ConfiguredBundle]:
    """Returns the bundles by id. It reads their pins and overlays, and the rule files unless `admission` is given.

    Raises ConfigError.
    """
    admission = admission or AdmissionSettings.by_bundle(config)
    bundles = {}
    for index, bundle in enumerate(config.bundles):
        key = f"bundles[{index}]"
        pin, overlay = read_pin(bundle, key, config.limits), overlay_of(bundle, f"{key}.overlay", config.limits)
        translate = translator_of(bundle, config.limits, overlay)
        bundles[bundle.id] = ConfiguredBundle(
            key, bundle, sources[bundle.id], translate, admission[bundle.id], pin, overlay
        )
    return bundles


def config_error(heading: str, findings: tuple[Finding, ...]) -> ConfigError:
    lines = (f"{found.rule} at {found.pointer or 'the root'}: {found.message}" for found in findings[:_MAX_FINDINGS])
    return ConfigError("\n".join([heading, *lines]))
