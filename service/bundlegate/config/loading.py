"""Read the configuration file. No message repeats a value, because any value may be a secret."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from bundlegate.config.contradictions import contradictions
from bundlegate.errors import ConfigError
from bundlegate.jsontext import Path, dotted, value_at
from bundlegate.schemas.contract import Shape, explained, violated_schema
from bundlegate.schemas.faults import Fault
from bundlegate_contract.config_schema import Config

CONFIG = Shape(Config, "config")
_VARIABLE = re.compile(r"\$\{([^}]*)\}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_MAX_DEPTH = 16


def parse_config(text: bytes, environment: Mapping[str, str], overrides: Mapping[str, Any] | None = None) -> Config:
    document = _read_yaml(text)
    if not isinstance(document, dict):
        raise ConfigError("the file must be a mapping of settings, with at least the key bundles")
    document.update({key: value for key, value in (overrides or {}).items() if value is not None})
    expansion = _Expansion(environment)
    document = expansion.expand(document, ())
    expansion.read_numbers(document)
    _drop_empty_settings(document)
    faults = [fault for fault in CONFIG.faults(document) if fault.path not in expansion.failed]
    problems = [*expansion.failed.values(), *(_sentence(fault, document) for fault in faults)]
    if not problems:
        config = CONFIG.build(document)
        problems = list(contradictions(config))
    if problems:
        raise ConfigError("\n".join(dict.fromkeys(problems)))
    return config


def _read_yaml(text: bytes) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}"
        if isinstance(error, DuplicateKeyError):
            raise ConfigError(f"{place}: {error.problem.partition(' with value')[0]}") from None
        hint = "check the indentation (no tabs), and quote values that hold ${...} or a colon"
        raise ConfigError(f"{place}: this is not valid YAML; {hint}") from None
    except (YAMLError, ValueError, TypeError, KeyError, RecursionError):
        raise ConfigError("the file is not YAML in UTF-8") from None


class _Expansion:
    """Replaces ${NAME}, and notes the values that JSON cannot hold."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._filled: set[Path] = set()
        self.failed: dict[Path, str] = {}

    def expand(self, value: Any, path: Path) -> Any:
        if len(path) > _MAX_DEPTH:
            raise ConfigError(f"{dotted(path)} is nested too deeply")
        if isinstance(value, dict):
            return {str(k): self.expand(v, (*path, str(k))) for k, v in value.items()}
        if isinstance(value, list):
            return [self.expand(item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, str):
            if _SURROGATE.search(value):
                self.failed[path] = f"{dotted(path)} has a \\u escape that is half a character; type the character."
                return ""
            return _VARIABLE.sub(lambda match: self._variable(match[1], path), value)
        if not (value is None or isinstance(value, int | float)):
            self.failed[path] = f"{dotted(path)} is a date or another YAML type; put it in quotes."
            return None
        return value

    def _variable(self, name: str, path: Path) -> str:
        # A Secret that was made from a file often ends in a line break, which no setting can hold.
        value = self._environment.get(name, "").rstrip("\r\n")
        if not re.fullmatch(r"\w+", name):
            self.failed[path] = f"{dotted(path)} has a ${{...}} that is not just a variable's name."
        elif not value or not value.isprintable():
            problem = "holds a control character" if value else "is unset or empty"
            self.failed[path] = f"{dotted(path)} reads the environment variable {name}, which {problem}."
            return ""
        self._filled.add(path)
        return value

    def read_numbers(self, document: dict[str, Any]) -> None:
        """The environment holds only text, so `port: ${PORT}` is read as the number that it spells."""
        for fault in CONFIG.faults(document):
            if fault.keyword == "type" and fault.path in self._filled:
                parent = value_at(document, fault.path[:-1])
                text = parent[fault.path[-1]]
                if re.fullmatch(r"[0-9]{1,18}", text):
                    parent[fault.path[-1]] = int(text)
                elif text in ("true", "false"):
                    parent[fault.path[-1]] = text == "true"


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


def _sentence(fault: Fault, document: dict[str, Any]) -> str:
    if _has_no_value(fault, document) and (fault.path[0] == "auth" or _is_header(fault.path)):
        # YAML reads {token:abc} and {token: a,bc} as having such a key, so the key may be part of a secret.
        hint = "Put a space after each colon, and quote values that hold a comma."
        return f"{dotted(fault.path[:-1])} has a key without a value. {hint}"
    sentence = f"{dotted(fault.path)} {explained(fault)}"
    if fault.keyword == "additionalProperties":
        known = violated_schema(fault).get("properties", {})
        for guess in difflib.get_close_matches(str(fault.path[-1]), known, n=1):
            sentence += f" Did you mean {guess}?"
    return sentence
