"""Defines the settings under which a manifest is admitted, and the result when it is refused."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bundlegate.catalog.tools import Staged
from bundlegate.core.findings import Finding
from bundlegate_contract.config_schema import BundleConfig, Config, Limits

if TYPE_CHECKING:
    from bundlegate.catalog.admission.rule_files import RuleFile


@dataclass(frozen=True, slots=True)
class AdmissionSettings:
    """What a deployment asks of a manifest. The defaults ask only what every deployment does."""

    bundle_id: str | None = None
    name_prefix: str = ""
    limits: Limits = Limits()  # noqa: RUF009 - frozen
    assert_formats: bool = False
    include: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    refuses_misspelt_guards: bool = True
    """Whether a field that looks like a misspelt guard is a fault.

    It is not in a source that was not written for us.
    """
    has_unicode_words: bool = False
    r"""Whether `\w` in a pattern matches any script, as it may for an MCP server."""
    rules: "tuple[RuleFile, ...]" = ()
    withholds: bool = False
    """Whether tools that the settings may publish by accident are withheld. A command such as `diff` wants them all."""
    is_pinned: bool = False
    """The list is a file that the operator has reviewed, so its names mean what the operator saw."""

    @classmethod
    def of(cls, bundle: BundleConfig, limits: Limits, rules: "tuple[RuleFile, ...]") -> "AdmissionSettings":
        """`rules` has no default, so that no caller can drop the company's rules by accident.

        `by_bundle` reads them.
        """
        include = None if bundle.include is None else tuple(bundle.include)
        exclude = tuple(bundle.exclude)
        common = bundle.id, bundle.name_prefix, limits, bundle.assert_formats, include, exclude
        return cls(*common, rules=rules, withholds=True, is_pinned=bundle.pinned_file is not None)

    @classmethod
    def by_bundle(cls, config: Config) -> "dict[str, AdmissionSettings]":
        """Reads the rules files, so the result changes when one of those files does. Raises ConfigError."""
        rules: tuple[RuleFile, ...] = ()
        if config.rules:
            from bundlegate.catalog.admission.rule_files import read_rule_files

            rules = read_rule_files(config.rules)
        return {bundle.id: cls.of(bundle, config.limits, rules) for bundle in config.bundles}


@dataclass(frozen=True, slots=True)
class Refusal:
    findings: tuple[Finding, ...]
    revision: str | None = None
    staged: tuple[Staged, ...] = ()
    tools: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The names in the refused list, as far as they could be read. Only a gateway fills this in, for its console."""
