"""Describes guards for the console, in the order in which they apply, and without their secrets."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from bundlegate.config.credentials import degree_of
from bundlegate.config.guards import Action, actions_of
from bundlegate.sources.secrets import HIDDEN
from bundlegate_contract.config_schema import Guard

_STEPS = ("set", "record", "allow", "before", "approve", "after", "mask")
"""A hook's step is its stage."""
# This matches a string of CEL, with the name that it is compared with, as in args.key == "abc".
_STRING = re.compile(
    r"""(?P<start>(?P<name>\w+)["'\]]*\s*[=!]=\s*[rb]?)?"""
    r"""(?P<quote>"{3}|'{3}|["'])(?P<text>(?:\\.|[^\\])*?)(?P=quote)""",
    re.DOTALL,
)


class DescribedGuard(NamedTuple):
    settings: Guard
    action: Action
    when: str | None
    allow: str | None
    fills: dict[str, str]
    patterns: list[str]


def described(guard: Guard, written: Mapping[str, str]) -> DescribedGuard:
    """`written` has the texts that have read an environment variable, which are shown with its name, as in the file."""

    def shown(source: str | bool | int, argument: str = "") -> str:
        text = written.get(source, source) if isinstance(source, str) else str(source).lower()
        return _without_secrets(text, argument)

    when, allow = (None if source is None else shown(source) for source in (guard.when, guard.allow))
    fills = {name: shown(source, name) for name, source in (guard.set or {}).items()}
    patterns = [written.get(each, each) for each in (guard.mask.patterns if guard.mask else ())]
    patterns = [HIDDEN if degree_of("", each) else each for each in patterns]
    return DescribedGuard(guard, actions_of(guard)[0], when, allow, fills, patterns)


def in_order(guards: Iterable[DescribedGuard]) -> list[DescribedGuard]:
    return sorted(guards, key=lambda each: _STEPS.index(hook.stage if (hook := each.settings.hook) else each.action))


def _without_secrets(text: str, argument: str) -> str:
    """`argument` is the one that the expression fills."""

    def shown(found: re.Match[str]) -> str:
        is_secret = degree_of(found["name"] or argument, found["text"])
        return f"{found['start'] or ''}{HIDDEN}" if is_secret else found[0]

    if argument and text.isdecimal() and degree_of(argument, text):
        return HIDDEN
    return _STRING.sub(shown, text)
