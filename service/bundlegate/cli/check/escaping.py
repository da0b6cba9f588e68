"""Keeps a source's words from acting on whatever shows a report."""

import json
import re

# CI runners obey ##[command] and ##vso[command] anywhere in a line.
_RUNNER_COMMAND = re.compile(r"#(?=#(?:vso)?\[)", re.IGNORECASE)


def inert(line: str) -> str:
    """With JSON's escapes in place of whatever a terminal or a CI runner would act on."""
    if not line.isprintable():
        line = "".join(character if character.isprintable() else _escaped(character) for character in line)
    return _RUNNER_COMMAND.sub(r"\\u0023", line)


def _escaped(character: str) -> str:
    return json.dumps(character)[1:-1]
