"""GitLab runs a line such as /merge in a note or a description as a command, so such text is never sent."""

import re

from bundlegate_gitlab.errors import invalid

# A command's name is followed by a space or the line's end, so //, /* and /usr/bin are none.
_COMMAND = re.compile(r"/[\w-]+(?!\S)")
_OPENING = re.compile(r"`{3,}+(?!.*`)|~{3,}")
_CLOSING = re.compile(r" {0,3}(`{3,}|~{3,})[ \t]*")
# After an indented fence, HTML or GitLab's >>> quote, where a block ends depends on GitLab's version and extensions.
_AMBIGUOUS = re.compile(r"[ \t]++(```|~~~)|[ \t]*+(<|>>>)")
_QUOTE_FENCE = re.compile(r"\s*+>{3,}\s*")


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
    fence, certain, begun = "", True, False
    # GitLab deletes carriage returns before it looks for commands.
    for number, line in enumerate(text.replace("\r", "").split("\n"), 1):
        if _QUOTE_FENCE.fullmatch(line) if fence else _AMBIGUOUS.match(line):
            fence, certain = "", False
        elif fence:
            if (closing := _CLOSING.fullmatch(line)) and closing[1].startswith(fence):
                fence = ""
        elif certain and (opening := _OPENING.match(line)):
            fence = opening[0]
        # Stripping the text would bring its first word to the start of a line.
        elif _COMMAND.match(line if begun else line.lstrip()):
            return number
        begun = begun or bool(line.strip())
    return None
