"""A docstring as the description of a tool and of its arguments."""

import inspect
import re
from typing import NamedTuple

from docstring_parser import DocstringStyle, parse

_HEADINGS = "Args|Arguments|Parameters|Params|Keyword Args|인자|인수|매개 ?변수|파라미터"
_GOOGLE_ARGUMENTS = re.compile(rf"^(?:{_HEADINGS}) ?: *\n((?: +.*(?:\n|\Z)|\n)+)", re.MULTILINE)
_OTHER_STYLES = {
    DocstringStyle.REST: re.compile(r"^:param ", re.MULTILINE),
    DocstringStyle.NUMPYDOC: re.compile(r"^Parameters\n-+$", re.MULTILINE),
}


class Descriptions(NamedTuple):
    of_tool: str
    of_arguments: dict[str, str]


def descriptions_in(docstring: str) -> Descriptions:
    """Raises docstring_parser.ParseError."""
    text = inspect.cleandoc(docstring)
    # The parser drops whatever follows a section, such as a warning that the model should read, so it gets only these.
    if sections := _GOOGLE_ARGUMENTS.findall(text):
        parsed = parse("\nArgs:\n" + "".join(sections), DocstringStyle.GOOGLE)
        text = _GOOGLE_ARGUMENTS.sub("", text)
    elif style := next((style for style, mark in _OTHER_STYLES.items() if mark.search(text)), None):
        parsed = parse(docstring, style)
        others = [each for each in parsed.meta if each not in parsed.params and each.description]
        sections = [f"{each.args[0].capitalize()}: {each.description}" for each in others]
        text = "\n\n".join([(parsed.description or "").strip(), *sections])
    else:
        return Descriptions(text.strip(), {})
    return Descriptions(
        text.strip(),
        {name.strip(): (each.description or "").strip() for each in parsed.params for name in each.arg_name.split(",")},
    )
