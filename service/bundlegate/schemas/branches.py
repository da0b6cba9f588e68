"""What to say of a value that fits no branch of an `anyOf` or a `oneOf`."""

from typing import Any

from bundlegate.core.jsontext import Path
from bundlegate.schemas.checks import one_of, type_names, wrong_type
from bundlegate.schemas.meter import Meter
from bundlegate.schemas.rules import Choice, Rule

_LOOK_PRICE = 1500


def unmatched(choice: Choice, value: Any, meter: Meter) -> Rule | tuple[Path, str, str]:
    """The branch that was meant, if one is left when those of another type, value or tag are out. Else a fault."""
    branches = [branch for branch in choice.branches if not _breaks(branch, value, "type", meter)]
    if not branches:
        names = [name for branch in choice.branches for name in _declared(branch, "type", meter)[:1]]
        return (), choice.keyword, wrong_type([name for declared in names for name in type_names(declared)], value)
    for keyword in ("const", "enum"):
        if len(branches) == 1:
            return branches[0]
        if not (left := [branch for branch in branches if not _breaks(branch, value, keyword, meter)]):
            options = [value for branch in branches for value in _options(branch, meter)]
            return (), choice.keyword, one_of(options)
        branches = left
    if type(value) is dict and len(branches) > 1:
        if choice.tag is not None and not (choice.tag in value and choice.candidates(value)):
            meter.spend(30 * len(choice.by_tag))
            return (choice.tag,), choice.keyword, one_of(list(choice.by_tag))
        possible = set(choice.candidates(value))
        branches = [branch for branch in branches if branch in possible and not _has_other_tag(branch, value, meter)]
    return branches[0] if len(branches) == 1 else ((), choice.keyword, "has none of the allowed forms")


def _whole(rule: Rule, meter: Meter) -> list[Rule]:
    rules = rule.certain() if rule.all_of else [rule]
    for part in rules:
        meter.spend(_LOOK_PRICE + part.price)
    return rules


def _declared(branch: Rule, keyword: str, meter: Meter) -> list[Any]:
    return [rule.schema[keyword] for rule in _whole(branch, meter) if keyword in rule.schema]


def _options(branch: Rule, meter: Meter) -> list[Any]:
    options = _declared(branch, "const", meter)[:1] or _declared(branch, "enum", meter)[0]
    meter.spend(100 * len(options))
    return options


def _breaks(branch: Rule, value: Any, keyword: str, meter: Meter) -> bool:
    checks = (check for rule in _whole(branch, meter) for check in rule.checks if check.keyword == keyword)
    return any(type(value) in check.kinds and not check.holds(value, meter) for check in checks)


def _has_other_tag(branch: Rule, value: dict[str, Any], meter: Meter) -> bool:
    for rule in _whole(branch, meter):
        meter.spend(50 * len(rule.properties))
        if any(name in value and _breaks(sub, value[name], "const", meter) for name, sub in rule.properties.items()):
            return True
    return False
