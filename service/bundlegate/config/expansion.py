"""Replaces ${NAME} in the configuration's values, and notes the values that no setting can hold."""

import re
from collections.abc import Mapping
from typing import Any

from bundlegate.core.errors import ConfigError
from bundlegate.core.jsontext import Path, dotted

_REFERENCE = re.compile(
    r"""
      \$(?P<escaped>\$\{)
    | \$\{(?P<name>[^}]*)(?P<closed>\})?
    # A shell's $NAME and Kubernetes' $(NAME). Inside a word, or in lower case, it is likelier a password or $filter.
    | (?<![\w$])(?P<foreign>\$\(?[A-Z_][A-Z0-9_]*\b)
    """,
    re.VERBOSE,
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_HALF_A_CHARACTER = "a \\u escape that is half a character; type the character."
_MAX_DEPTH = 16
_NUMBER_BOUND = 2**63


class Expansion:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self.filled: dict[Path, str] = {}
        """By the path of a setting, the name of the environment variable that it was filled from."""
        self.written: dict[str, str] = {}
        """Maps each text that has read a variable to that text as the file has it."""
        self.failed: dict[Path, str] = {}

    def expand(self, value: Any, path: Path) -> Any:
        if len(path) > _MAX_DEPTH:
            raise ConfigError(f"{dotted(path)} is nested too deeply")
        if isinstance(value, dict):
            if any(_SURROGATE.search(str(key)) for key in value):
                raise ConfigError(f"{dotted(path) or 'the file'} has a key with {_HALF_A_CHARACTER}")
            return {str(k): self.expand(v, (*path, str(k))) for k, v in value.items()}
        if isinstance(value, list):
            return [self.expand(item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, str):
            if _SURROGATE.search(value):  # a command's argument holds these in place of bytes that are not UTF-8
                return self._fail(path, f"has {_HALF_A_CHARACTER}")
            expanded = _REFERENCE.sub(lambda match: self._replacement(match, path), value)
            if path in self.filled:
                self.written[expanded] = value
            return expanded
        if isinstance(value, int | float) and not abs(value) < _NUMBER_BOUND:
            return self._fail(path, "is a number that is too large, or not finite. If it is text, put it in quotes.")
        return value

    def _replacement(self, match: re.Match[str], path: Path) -> str:
        if match["escaped"]:
            return match[0][1:]
        if match["foreign"]:
            return self._fail(path, "has $NAME, which is not read. Write ${NAME}, or put such a text in a variable.")
        if not (match["closed"] and re.fullmatch(r"\w+", name := match["name"])):
            return self._fail(path, "has a ${ without just a variable's name and } after it. Write $${ for the text.")
        # A Secret that was made from a file often ends in a line break, which no setting can hold.
        value = self._environment.get(name, "").rstrip("\r\n")
        if not value or not value.isprintable():
            problem = "holds a control character" if value else "is unset or empty"
            hint = "" if value else " A running gateway sees a new variable only after a restart."
            return self._fail(path, f"reads the environment variable {name}, which {problem}.{hint}")
        self.filled[path] = name
        return value

    def _fail(self, path: Path, problem: str) -> str:
        self.failed[path] = f"{dotted(path)} {problem}"
        return ""
