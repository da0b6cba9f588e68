"""Which tools of a source each entry of `include`, `exclude` and `overrides` has matched.

A bundle keeps this record, so that its next update can be checked for an entry that has come to mean something else.
"""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct

TAG = "tag:"
_ROUTE = re.compile(r"([A-Za-z*]+) +([/*].*)")
_VARIABLE = re.compile(r"\{[^{}]*\}")
WILDCARD = re.compile(r"[*?\[]")


def plain_route(text: str) -> str:
    """A route without the names of its variables, which no request carries. Empty if the text is no route."""
    if not (route := _ROUTE.fullmatch(text)):
        return ""
    return f"{route[1].upper()} {_VARIABLE.sub(lambda found: '' if found[0][1] in '?&' else '{}', route[2])}"


class Setting(NamedTuple):
    """One entry of a bundle's settings. Each fixed argument under `overrides."*"` is an entry of its own."""

    key: Literal["include", "exclude", "overrides", "overrides.*.fixedArguments"]
    text: str
    fixes: frozenset[str] = frozenset()
    """The names of the arguments that it fixes."""
    read_only: bool | None = None
    """The readOnlyHint that it gives."""

    @property
    def is_name(self) -> bool:
        """Whether it spells out one tool's name."""
        if self.key == "overrides":
            return not plain_route(self.text)
        is_pattern = self.text.startswith(TAG) or plain_route(self.text) or WILDCARD.search(self.text)
        return self.key in ("include", "exclude") and not is_pattern

    @property
    def is_exact(self) -> bool:
        """Whether it spells out one name or one route."""
        return self.is_name or "*" not in (plain_route(self.text) or "*")

    @property
    def restricts(self) -> bool:
        """Whether callers could do more without it."""
        return self.key == "exclude" or bool(self.fixes) or self.read_only is False


class Candidate(Struct, frozen=True, gc=False):
    """A tool that the source has, whether it is published or not."""

    name: str
    """The name under which it would be published."""
    own_names: tuple[str, ...]
    """What the source calls it. The first is unique."""
    route: str = ""
    """The method and the path, if it is an operation of an OpenAPI document."""
    family: str = ""
    """If a generator has numbered it or its namesakes, the name without a number: `create` for `create_1`."""
    settings: tuple[Setting, ...] = ()
    """The entries that match it."""
    is_selected: bool = False
    """Whether `include` and `exclude` let it through."""
    is_actuator: bool = False

    @property
    def identity(self) -> str:
        return plain_route(self.route) or self.own_names[0]

    @property
    def label(self) -> str:
        """The best way to write it in a setting."""
        return self.route or self.own_names[0]

    @property
    def has_writing_method(self) -> bool:
        return bool(self.route) and not self.route.startswith(("GET ", "HEAD "))

    @property
    def is_asked_for(self) -> bool:
        """Whether `include` spells it out, and does not merely cover it with a wildcard or a tag."""
        return any(each.key == "include" and each.is_exact for each in self.settings)


@dataclass(frozen=True, slots=True, repr=False)
class Matches:
    settings: tuple[Setting, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    unmatched: frozenset[Setting] = frozenset()
    unconfirmed: frozenset[Setting] = frozenset()
    """The numbered names for which tools are withheld, because nothing tells which operations they were meant for."""

    @property
    def confirmed(self) -> frozenset[Setting]:
        """The entries whose meaning this list establishes for the next one."""
        return frozenset(self.settings) - self.unmatched - self.unconfirmed

    def by_setting(self) -> dict[Setting, list[Candidate]]:
        found: dict[Setting, list[Candidate]] = {setting: [] for setting in self.settings}
        for candidate in self.candidates:
            for setting in candidate.settings:
                found[setting].append(candidate)
        return found
