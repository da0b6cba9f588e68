"""What the console shows of one tool's definition."""

from itertools import islice
from typing import Any, NamedTuple

import msgspec

from bundlegate.catalog.admission.projection import root_type
from bundlegate.catalog.tools import Tool
from bundlegate.core.jsontext import encode, verbatim
from bundlegate.schemas.parameters import Row, parameter_rows
from bundlegate.schemas.public_fields import further_fields, title_of

MAX_ROWS = 100
_BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}


class Details(NamedTuple):
    title: str
    description: str
    parameters: list[Row]
    result_type: str | None
    """None without an outputSchema."""
    result_fields: list[Row]
    further: list[tuple[str, str]]

    @property
    def blank_arguments(self) -> str:
        """The required ones, for an operator to fill in."""
        own = (row for row in self.parameters if row.required and not {".", "["} & set(row.name))
        blanks = {row.name: _BLANKS.get(row.type.partition(" ")[0]) for row in own}
        return msgspec.json.format(encode(blanks)).decode()


def details_of(tool: Tool) -> Details:
    public = verbatim(tool.public)
    output = public.get("outputSchema")
    further = [
        (name, value if isinstance(value, str) else encode(value).decode()) for name, value in further_fields(public)
    ]
    kind, fields = (None, []) if output is None else (root_type(output), _rows(output))
    return Details(title_of(public), public.get("description", ""), _rows(public["inputSchema"]), kind, fields, further)


def caption_of(tool: Tool) -> tuple[str, str]:
    """Its title and its description."""
    public = verbatim(tool.public)
    return title_of(public), public.get("description", "")


def _rows(schema: dict[str, Any]) -> list[Row]:
    """One more than is shown, if there are more."""
    return list(islice(parameter_rows(schema), MAX_ROWS + 1))
