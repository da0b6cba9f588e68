"""Describes guards for the console, in the order in which they apply, and without their secrets."""

import os
import re
from collections.abc import Iterable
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
_MIN_VARIABLE_LENGTH = 8


class DescribedGuard(NamedTuple):
    settings: Guard
    action: Action
    when: str | None
    allow: str | None
    fills: dict[str, str]
    patterns: list[str]


def described(guard: Guard) -> DescribedGuard:
    when, allow = (None if source is None else _without_secrets(source) for source in (guard.when, guard.allow))
    fills = {name: _without_secrets(source, name) for name, source in (guard.set or {}).items()}
    patterns = [HIDDEN if _may_be_secret("", each) else each for each in (guard.mask.patterns if guard.mask else ())]
    return DescribedGuard(guard, actions_of(guard)[0], when, allow, fills, patterns)


def in_order(guards: Iterable[DescribedGuard]) -> list[DescribedGuard]:
    return sorted(guards, key=lambda each: _STEPS.index(hook.stage if (hook := each.settings.hook) else each.action))


def _without_secrets(source: str | bool | int, argument: str = "") -> str:
    """`argument` is the one that the expression fills."""

    def shown(found: re.Match[str]) -> str:
        is_secret = _may_be_secret(found["name"] or argument, found["text"])
        return f"{found['start'] or ''}{HIDDEN}" if is_secret else found[0]

    text = source if isinstance(source, str) else str(source).lower()
    if argument and text.isdecimal() and _may_be_secret(argument, text):
        return HIDDEN
    return _STRING.sub(shown, text)


def _may_be_secret(name: str, text: str) -> bool:
    """A text that has come from the environment counts as one, since that is where secrets are kept."""
    variables = (value.strip() for value in os.environ.values())
    return bool(degree_of(name, text)) or any(len(it) >= _MIN_VARIABLE_LENGTH and it in text for it in variables)
