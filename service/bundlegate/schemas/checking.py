"""Checks a call's arguments or its reply, from their JSON text to the text that goes on."""

from typing import NamedTuple

from bundlegate.core.memory import Account
from bundlegate.core.payloads import unread
from bundlegate.schemas.compiling import Manner
from bundlegate.schemas.faults import Fault
from bundlegate.schemas.unread_values import judge_unread
from bundlegate.schemas.validation import ToolSchema

STRICT_ARGUMENTS = Manner(checks_spelling=True)
LENIENT_ARGUMENTS = Manner(checks_spelling=True, drops_nulls=True, reads_strings=True)
REPLY = Manner(drops_nulls=True, patience=8)


class Checked(NamedTuple):
    faults: list[Fault]
    text: bytes
    """Without faults, the JSON on one line. No key is repeated, and each number is spelt as it was."""


async def check(schema: ToolSchema | None, text: bytes, manner: Manner, max_depth: int, account: Account) -> Checked:
    """Without a schema it checks only that the text is JSON within the limits.

    Raises JsonError or OverBudgetError, and for arguments TooDenseError.
    """
    value = unread(text, max_depth, account, refuse_dense=manner.checks_spelling)
    return Checked(*await judge_unread(schema.validator if schema else None, value, manner))
