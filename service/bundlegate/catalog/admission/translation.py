"""What admission is given: a source's bytes, in the form that all kinds of source share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bundlegate.catalog.matches import Matches
from bundlegate.catalog.origins import Origin
from bundlegate.catalog.tools import Server
from bundlegate.core.findings import Finding


@dataclass(frozen=True, slots=True, repr=False)
class Foreign:
    """What there is to know of a source that was not written as a manifest."""

    origins: Mapping[str, Origin]
    """By tool name."""
    texts: Mapping[str, bytes]
    """What pointers point into, by the file in front of their `#`. Without one, that is the empty name."""
    follow: Callable[[str, Sequence[str]], str] = lambda pointer, _steps: pointer
    """From a schema's pointer, as far along these steps as the source goes."""
    not_included: tuple[str, ...] = ()
    left_out: int = 0
    definitions: Mapping[str, bytes] = field(default_factory=dict)
    """By tool name, the entry of tools/list, where the source has written its own."""
    server: Server | None = None
    management: frozenset[str] = frozenset()
    """The tools that run the service itself, as Spring's actuator does."""
    matches: Matches = field(default_factory=Matches)
    credentials: Mapping[str, str] = field(default_factory=dict)
    """By the name of each read that gives out a credential, what its reply calls that."""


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
    foreign: Foreign | None = None
    """With this, a faulty tool is left out and the rest is served."""
