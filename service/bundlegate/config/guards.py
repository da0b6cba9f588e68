"""The rules for the setting `guards` that its schema cannot state. It compiles each expression and pattern."""

from collections.abc import Iterator, Mapping
from typing import Literal, get_args

from bundlegate.core.jsontext import Path, dotted, shown
from bundlegate_contract.config_schema import Config, Guard

Action = Literal["allow", "set", "record", "hook", "mask", "approve"]
ACTIONS: tuple[Action, ...] = get_args(Action)
_SET_BY_THE_GATEWAY = {"host", "content-type", "content-length", "transfer-encoding", "connection", "x-request-id"}


def actions_of(guard: Guard) -> list[Action]:
    return [action for action in ACTIONS if getattr(guard, action) is not None]


def guard_contradictions(config: Config, filled: Mapping[Path, str]) -> Iterator[str]:
    known = {bundle.id for bundle in config.bundles}
    for index, guard in enumerate(config.guards):
        own = {path[2:]: name for path, name in filled.items() if path[:2] == ("guards", index)}
        for problem in _problems(guard, known, own):
            yield f"In the guard {shown(guard.name)}, guards[{index}]{problem}"


def _problems(guard: Guard, bundle_ids: set[str], filled: Mapping[Path, str]) -> Iterator[str]:
    if len(actions := actions_of(guard)) != 1:
        yield f" has {' and '.join(actions) or 'no action'}. Give it exactly one of {', '.join(ACTIONS)}."
    for position in (position for position, id_ in enumerate(guard.bundles or ()) if id_ not in bundle_ids):
        yield f".bundles[{position}] is not the id of a bundle."
    yield from _expression_problems(guard, filled)
    yield from _mask_problems(guard, filled)
    if guard.hook and (own := {name.lower() for name in guard.hook.headers} & _SET_BY_THE_GATEWAY):
        yield f".hook.headers has {min(own)}, which the gateway sets itself."


def _expression_problems(guard: Guard, filled: Mapping[Path, str]) -> Iterator[str]:
    sources: dict[Path, str | bool | int | None] = {("when",): guard.when, ("allow",): guard.allow}
    sources |= {("set", name): source for name, source in (guard.set or {}).items()}
    for path, source in sources.items():
        if source is not None:
            from bundlegate.core.expressions.compiling import ExpressionError, compiled

            try:
                if not (compiled(source).may_be_boolean or path[0] == "set"):
                    yield f".{dotted(path)} is neither true nor false for any call."
            except ExpressionError as error:
                hint = "A fixed string needs quotes of its own."
                yield f".{dotted(path)} is not a valid expression: {_reason(error, filled.get(path), hint)}"


def _mask_problems(guard: Guard, filled: Mapping[Path, str]) -> Iterator[str]:
    if (mask := guard.mask) is None:
        return
    if not (mask.kinds or mask.fields or mask.patterns):
        yield ".mask would find nothing. Give it kinds, fields or patterns."
    for position in (position for position, name in enumerate(mask.fields) if "*" in name):
        yield f".mask.fields[{position}] has a wildcard, but a field is a member's whole name. List each one."
    for position, pattern in enumerate(mask.patterns):
        from bundlegate.core.masking.patterns import PatternError, compiled

        try:
            compiled(pattern)
        except PatternError as error:
            reason = _reason(error, filled.get(("mask", "patterns", position)), "The syntax is RE2's.")
            yield f".mask.patterns[{position}] is not a valid pattern: {reason}"


def _reason(error: Exception, variable: str | None, hint: str) -> str:
    """A compiler quotes parts of its text, and a part that has come from the environment may be a secret."""
    if variable is None:
        return str(error)
    return f"it reads the environment variable {variable}, so the reason is not shown. {hint}"
