"""What admission is given: a source's bytes, in the form that all kinds of source share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bundlegate.findings import Finding


@dataclass(frozen=True, slots=True, repr=False)
class Translation:
    received: bytes
    manifest: bytes
    bindings: Mapping[str, Any]
    """By tool name, what the source needs to run that tool. Any tool of a manifest that can be admitted has one."""
    findings: tuple[Finding, ...] = ()
    """An error refuses the bundle. A warning says what was left out."""
    notes: tuple[str, ...] = ()
    """What could not be judged without a configuration."""
