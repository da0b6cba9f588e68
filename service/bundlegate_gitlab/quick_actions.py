"""GitLab runs a line such as /merge in a note or a description as a command, so such text is never sent."""

import re

from bundlegate_gitlab.errors import invalid

_SLASH = re.compile(r"^[^\S\n]*/", re.MULTILINE)
# A command's name is followed by a space or the line's end, so //, /* and /usr/bin are none.
_COMMAND = re.compile(r"^[^\S\n]*/[\w-]+(?!\S)", re.MULTILINE)


def inert(text: str, name: str, *, code: bool = False) -> str:
    """Returns the text of the argument `name`, or refuses it. `code` refuses only what looks like a command."""
    # GitLab deletes carriage returns before it looks for commands. A lone one may end a line elsewhere.
    for reading in (text.replace("\r", ""), text.replace("\r\n", "\n").replace("\r", "\n")):
        if found := (_COMMAND if code else _SLASH).search(reading):
            line = reading.count("\n", 0, found.end()) + 1
            raise invalid(
                f"Line {line} of {name} starts with /, which GitLab could run as a quick action. Nothing was sent. "
                "Put the line in backticks, or start it with another character."
            )
    return text
