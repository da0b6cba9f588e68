"""What admission is asked, and how it says no."""

from dataclasses import dataclass

from bundlegate.findings import Finding
from bundlegate_contract.config_schema import BundleConfig, Limits


@dataclass(frozen=True, slots=True)
class Terms:
    """What a deployment asks of a manifest. The defaults ask only what every deployment does."""

    bundle_id: str | None = None
    name_prefix: str = ""
    limits: Limits = Limits()  # noqa: RUF009 - frozen
    assert_formats: bool = False
    include: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    minds_strays: bool = True
    """Whether a field that reads as a misspelt guard is a fault. In another's schema it has never been a guard."""

    @classmethod
    def of(cls, bundle: BundleConfig, limits: Limits) -> "Terms":
        include = None if bundle.include is None else tuple(bundle.include)
        return cls(bundle.id, bundle.name_prefix, limits, bundle.assert_formats, include, tuple(bundle.exclude))


@dataclass(frozen=True, slots=True)
class Refusal:
    findings: tuple[Finding, ...]
    revision: str | None = None
