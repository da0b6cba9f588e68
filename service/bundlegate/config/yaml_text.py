"""The configuration's YAML. The library's messages quote the text, which may be a secret, so they are not passed on."""

import re
import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from bundlegate.core.errors import ConfigError

_CAUSES = {
    "undefined alias": "an alias names no anchor; if this is a value that starts with *, put it in quotes",
    "scanning an alias": "a value that starts with * needs quotes",
    "constructor for the tag": "YAML tags are not read; if this is a value that starts with !, put it in quotes",
    "character '\\t'": "a tab is not valid YAML here; use spaces",
    "character '`'": "a backquote is not valid YAML here; remove a Markdown fence, or put the value in quotes",
    "unknown escape character": "a backslash in double quotes starts an escape; use single quotes",
    "scanning a quoted scalar": "a quote is not closed",
}
# The parser stumbles some way after these, so its message does not show them.
_SUSPECTS = {
    rb"\xc2\xa0": "a no-break space, which YAML does not read as a space",
    rb"(?m)^[ \t]*//": "a // comment, where YAML wants #",
}
_ANY_CAUSE = "this is not valid YAML; check the indentation, and quote values that hold ${...} or a colon"


def read_yaml(text: bytes) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            documents = [each for each in YAML(typ="safe", pure=True).load_all(text) if each is not None]
    except MarkedYAMLError as error:
        raise ConfigError(_located_cause(error, text)) from None
    except ReaderError as error:
        cause = "has a control character" if error.encoding == "unicode" else "is not UTF-8"
        raise ConfigError(f"the file {cause} at position {error.position}") from None
    except RecursionError:
        raise ConfigError("the file is nested too deeply") from None
    except (YAMLError, ValueError, TypeError, LookupError, AttributeError, AssertionError, OverflowError):
        raise ConfigError("the file has a date, a number or a tag that is not valid YAML; put text in quotes") from None
    if len(documents) > 1:
        raise ConfigError(f"the file has {len(documents)} YAML documents; remove the --- or ... between the settings")
    return documents[0] if documents else None


def _located_cause(error: MarkedYAMLError, text: bytes) -> str:
    said = f"{error.context} {error.problem}"
    mark = error.context_mark if "quoted scalar" in said else error.problem_mark or error.context_mark
    if isinstance(error, DuplicateKeyError):
        cause = error.problem.partition(" with value")[0]
    else:
        cause = next((cause for words, cause in _CAUSES.items() if words in said), _ANY_CAUSE)
    for pattern, suspect in _SUSPECTS.items():
        if cause == _ANY_CAUSE and (found := re.search(pattern, text)):
            line = text.count(b"\n", 0, found.start()) + 1
            cause = f"this is not valid YAML; line {line} has {suspect}"
    return f"line {mark.line + 1}, column {mark.column + 1}: {cause}"
