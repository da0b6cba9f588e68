"""Reads the configuration file. No message repeats a value, because any value may be a secret."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

from bundlegate.config.contradictions import contradictions
from bundlegate.config.expansion import Expansion
from bundlegate.config.lost_restrictions import restrictions_without_value
from bundlegate.config.yaml_text import read_yaml
from bundlegate.core.errors import ConfigError
from bundlegate.core.jsontext import Path, dotted, value_at
from bundlegate.schemas.contract import Shape, explained, violated_schema
from bundlegate.schemas.faults import Fault
from bundlegate_contract.config_schema import Config

CONFIG = Shape(Config, "config")
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_SELECTORS = ("tools", "bundles", "writes")
_TYPE_HINTS = {
    "boolean": "Write true or false: yes, no, on, off and anything in quotes are text.",
    "integer": "Write digits alone, without quotes or a unit.",
    "string": "Put it in quotes.",
}


def parse_config(
    text: bytes,
    environment: Mapping[str, str],
    overrides: Mapping[str, Any] | None = None,
    written: dict[str, str] | None = None,
) -> Config:
    """Adds to `written` each text that has read a variable, with that text as the file has it. Raises ConfigError."""
    document = read_yaml(text)
    if not isinstance(document, dict):
        raise ConfigError("the file must be a mapping of settings, with at least the key bundles")
    document.update({key: value for key, value in (overrides or {}).items() if value is not None})
    expansion = Expansion(environment)
    config = config_of(expansion.expand(document, ()), expansion)
    if problems := list(restrictions_without_value(text)):
        raise ConfigError("\n".join(problems))
    if written is not None:
        written.update(expansion.written)
    return config


def config_of(document: dict[str, Any], expansion: Expansion | None = None) -> Config:
    """Checks settings in which no variable is left to expand, and builds the configuration. Raises ConfigError."""
    expansion = expansion or Expansion({})
    _respell(document, expansion.filled)
    failed = {**_gaps_in_access(document), **expansion.failed}
    _drop_empty_settings(document)
    # `_gaps_in_access` has already said which key an access rule lacks, so the schema's own complaint is dropped.
    faults = [
        fault
        for fault in CONFIG.faults(document)
        if fault.path not in failed and (fault.path[:1], fault.keyword) != (("access",), "minProperties")
    ]
    problems = [*failed.values(), *(_sentence(fault, document, expansion.filled) for fault in faults)]
    if not problems:
        config = CONFIG.build(document)
        problems = list(contradictions(config, expansion.filled))
    if problems:
        raise ConfigError("\n".join(dict.fromkeys(problems)))
    return config


def _respell(document: dict[str, Any], filled: Mapping[Path, str]) -> None:
    """Corrects spellings that have only one meaning, such as HTTP:// or a number that came from a variable."""
    for fault in CONFIG.faults(document):
        if fault.keyword not in ("type", "pattern") or not isinstance(text := value_at(document, fault.path), str):
            continue
        parent, key = value_at(document, fault.path[:-1]), fault.path[-1]
        if fault.keyword == "pattern" and (scheme := _SCHEME.match(text)):
            parent[key] = scheme[0].lower() + text[scheme.end() :]
        elif fault.path in filled:  # the environment holds only text
            wanted = violated_schema(fault).get("type")
            if wanted == "integer" and re.fullmatch(r"[0-9]{1,18}", text):
                parent[key] = int(text)
            elif wanted == "boolean" and text.lower() in ("true", "false"):
                parent[key] = text.lower() == "true"


def _gaps_in_access(document: dict[str, Any]) -> dict[Path, str]:
    """Returns a message for each empty setting in `access`, which would open tools if it counted as absent."""
    rules, gaps = document.get("access", False), dict[Path, str]()
    if rules in (None, []) and isinstance(document.get("auth"), dict):
        gaps["access",] = "access has no rule. Add one, or remove the key to open every tool to every verified caller."
    for index, rule in enumerate(rules if isinstance(rules, list) else ()):
        if isinstance(rule, dict):
            for key in (key for key in _SELECTORS if rule.get(key, "") is None):
                gaps["access", index, key] = f"access[{index}].{key} has no value. Give it one, or remove the key."
            if rule.keys().isdisjoint(_SELECTORS):
                gaps["access", index] = f"access[{index}] needs at least one of {', '.join(_SELECTORS)}."
    return gaps


def _drop_empty_settings(document: dict[str, Any]) -> None:
    """A setting without a value counts as absent. An unknown key or a header without one stays, as a fault."""
    for fault in CONFIG.faults(document):
        if _has_no_value(fault, document) and fault.keyword != "additionalProperties" and not _is_header(fault.path):
            del value_at(document, fault.path[:-1])[fault.path[-1]]


def _has_no_value(fault: Fault, document: dict[str, Any]) -> bool:
    parent = value_at(document, fault.path[:-1])
    return bool(fault.path) and isinstance(parent, dict) and parent.get(str(fault.path[-1]), "") is None


def _is_header(path: Path) -> bool:
    return path[-2:-1] in (("headers",), ("identityHeaders",))


def _sentence(fault: Fault, document: dict[str, Any], filled: Mapping[Path, str]) -> str:
    if _has_no_value(fault, document) and (fault.path[0] == "auth" or _is_header(fault.path)):
        # YAML reads {token:abc} and {token: a,bc} as having such a key, so the key may be part of a secret.
        hint = "Put a space after each colon, and quote values that hold a comma."
        return f"{dotted(fault.path[:-1])} has a key without a value. {hint}"
    sentence = f"{dotted(fault.path)} {explained(fault)}"
    if fault.keyword == "additionalProperties":
        known = violated_schema(fault).get("properties", {})
        for guess in difflib.get_close_matches(str(fault.path[-1]), known, n=1):
            sentence += f" Did you mean {guess}?"
    elif fault.keyword == "type" and isinstance(value_at(document, fault.path), str | int | float):
        hint = _TYPE_HINTS.get(str(violated_schema(fault).get("type")), "")
        sentence = f"{sentence} {hint}".rstrip()
    if fault.path in filled:
        sentence += f" It reads the environment variable {filled[fault.path]}."
    return sentence
