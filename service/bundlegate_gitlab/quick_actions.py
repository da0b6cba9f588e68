"""GitLab runs a line such as /merge in a note or a description as a command, so such text is never sent.

GitLab deletes carriage returns, parses the text with comrak, and looks for commands at the start of each line of the
top-level paragraphs (lib/gitlab/quick_actions/extractor.rb). We parse with another library, so we are stricter: a line
that has the form of a command passes only if it is in fenced code in every way that the text can be read.
"""

import re
import time
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import TYPE_CHECKING

from bundlegate_gitlab.errors import invalid

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock

# A command's name is followed by a space or the line's end, so //, /* and /usr/bin are none.
_COMMAND = re.compile(r"/[\w-]+(?!\S)")
_LEADING_SPACE = re.compile(r"[\s\ufeff]*")
# GitLab has blocks that CommonMark lacks: >>> quotes, alerts, footnotes and description lists.
# Each can move the start or the end of a fence, so no fence after one is trusted.
_EXTENSION = re.compile(r"[-+*>.)\d \t]*?(?:>>>|\[[!^]|[:~](?:[ \t]|$))")
_TAG = re.compile(r"[-+*>.)\d \t]*<")
_MAX_PARSING_SECONDS = 1.0


def inert(text: str, name: str) -> str:
    """Returns the text of the argument `name`, or refuses it."""
    if "/" in text and (line := command_line(text)):
        raise invalid(
            f"Line {line} of {name} starts with /word, which GitLab could run as a quick action. Nothing was sent. "
            "Put the line in backticks, or start it with another character."
        )
    return text


def command_line(text: str) -> int | None:
    """The number of the first line that has the form of a command, and is not certain to be in fenced code."""
    deadline = time.thread_time() + _MAX_PARSING_SECONDS
    found = []
    for reading in _readings(text.replace("\r", "")):
        lines = reading.split("\n")
        if commands := [index for index, line in enumerate(lines) if _COMMAND.match(line)]:
            fenced = _fenced(lines[: commands[-1] + 1], deadline)
            found += [index + 1 for index in commands if index not in fenced]
    return min(found, default=None)


def _readings(text: str) -> set[str]:
    """The text as it is, and as it is once GitLab has dropped null characters, a byte order mark or leading space."""
    readings = set()
    for each in (text, text.replace("\0", "")):
        rest = _LEADING_SPACE.sub("", each, count=1)
        readings |= {each, each.removeprefix("\ufeff"), "\n" * (each.count("\n") - rest.count("\n")) + rest}
    return readings


def _fenced(lines: list[str], deadline: float) -> set[int]:
    """The indexes of the lines that are in fenced code, whether or not HTML blocks and tables are recognised."""
    text = "\n".join(lines)
    dialects = product({False, "<" in text}, {False, "|" in text or ":-" in text or "-:" in text})
    try:
        fenced = set.intersection(*(set(_fence_lines(text, _parser(*each), deadline)) for each in dialects))
    except TimeoutError:
        return set()
    end = _first_doubt(lines, fenced)
    return {index for index in fenced if index < end}


def _first_doubt(lines: list[str], fenced: set[int]) -> int:
    """The index of the first line from which comrak may see other fences than our parser does."""
    may_be_html = False
    for index, line in enumerate(lines):
        if index not in fenced and _EXTENSION.match(line):
            return index
        # The parsers differ on when a tag starts an HTML block, which would take in every line up to a blank one.
        if may_be_html and ("```" in line or "~~~" in line):
            return index
        if not line.strip(" \t"):
            may_be_html = False
        elif index not in fenced and _TAG.match(line):
            may_be_html = True
    return len(lines)


def _fence_lines(text: str, parser: "MarkdownIt", deadline: float) -> Iterator[int]:
    lines = text.split("\n")
    for token in parser.parse(text, {"deadline": deadline}):
        if token.type == "fence" and token.map:
            if token.level == 0 and lines[token.map[0]].startswith(" "):
                return  # comrak may count an indented fence as part of a list item that ends earlier for our parser
            yield from range(*token.map)


@cache
def _parser(has_html: bool, has_tables: bool) -> "MarkdownIt":
    from markdown_it import MarkdownIt  # few texts have a line that looks like a command

    # comrak takes link definitions out of a finished paragraph, so there they do not decide where a block ends.
    parser = MarkdownIt("commonmark", {"html": has_html}).disable(["inline", "reference"])
    parser.block.ruler.before("table", "deadline", _keep_deadline, {"alt": ["paragraph", "blockquote", "list"]})
    return parser.enable("table") if has_tables else parser


def _keep_deadline(state: "StateBlock", _start: int, _end: int, _silent: bool) -> bool:
    """A block rule that matches nothing. Some texts take quadratic time to parse, and would stall every other call."""
    if time.thread_time() > state.env["deadline"]:
        raise TimeoutError
    return False
