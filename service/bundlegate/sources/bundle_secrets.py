"""The values in a bundle's configuration that are sent to its service, and so may be secrets."""

from collections.abc import Iterator
from typing import Any

from bundlegate_contract.config_schema import BundleConfig


def sent_values(bundle: BundleConfig) -> list[tuple[str, str]]:
    """Each with its name."""
    fixed = (pair for override in bundle.overrides.values() for pair in _strings("", override.fixed_arguments))
    return [*bundle.headers.items(), *fixed]


def _strings(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        for key, member in value.items():
            yield from _strings(key, member)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(name, item)
