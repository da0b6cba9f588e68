"""From typed functions to a manifest, or to their mistakes."""

import json
import socket
import sys
from collections.abc import Callable
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from bundlegate.toolservice import DefinitionError, Service


def entry_of(function, **options):
    service = Service("test", meta={"owner": "claims"})
    service.tool(function, **options)
    return json.loads(service.manifest())["tools"][0]


def test_signature_and_options_become_the_entry():
    def find(word: Annotated[str, "낱말"], size: int = Field(5, ge=1, alias="pageSize"), *, json: bool = False) -> str:
        """찾습니다.

        Args:
            word: loses to the annotation
            size: 쪽의 크기
        """

    options = {"name": "a_find", "title": "찾기", "read_only": True, "open_world": False, "version": "2"}
    assert entry_of(find, **options, timeout_millis=5, meta={"listed": False}) == {
        "name": "a_find",
        "title": "찾기",
        "description": "찾습니다.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "word": {"type": "string", "description": "낱말"},
                "pageSize": {"type": "integer", "default": 5, "minimum": 1, "description": "쪽의 크기"},
                "json": {"type": "boolean", "default": False},
            },
            "required": ["word"],
            "additionalProperties": False,
        },
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
        "_meta": {"version": "2", "owner": "claims", "timeoutMillis": 5, "listed": False},
    }


@pytest.mark.parametrize(
    "docstring",
    [
        "해지합니다.\n\nArgs:\n    number (str): 계약번호. 예: C-1\n\nNote: 되돌릴 수 없습니다.",
        "\n  해지합니다.\n\n  매개변수:\n   number:\n    계약번호. 예: C-1\n\n  Note: 되돌릴 수 없습니다.\n  ",
        "해지합니다.\n\nNote: 되돌릴 수 없습니다.\n\n인자:\n    number: 계약번호. 예: C-1",
        "해지합니다.\n\n:param number: 계약번호. 예: C-1\n:note: 되돌릴 수 없습니다.",
        "해지합니다.\n\nNote: 되돌릴 수 없습니다.\n\nParameters\n----------\nnumber : str\n    계약번호. 예: C-1",
    ],
    ids=["google", "korean", "last", "sphinx", "numpy"],
)
def test_docstring_describes_the_arguments_and_loses_no_note(docstring):
    def cancel(number: str): ...

    cancel.__doc__ = docstring
    entry = entry_of(cancel)
    assert entry["description"] == "해지합니다.\n\nNote: 되돌릴 수 없습니다."
    assert entry["inputSchema"]["properties"]["number"]["description"] == "계약번호. 예: C-1"


@pytest.mark.filterwarnings("error")
def test_common_ways_to_write_an_optional_argument_give_a_sound_schema():
    def find(
        word: str = None,  # noqa: RUF013
        limit: float = float("inf"),
        note: Annotated[str, "메모"] | None = None,
        size: Annotated[int, Field(alias="pageSize")] = 5,
    ) -> Annotated[str, "text"]:
        """Finds."""

    entry = entry_of(find)
    assert entry["inputSchema"]["properties"] == {
        "word": {"type": "string"},
        "limit": {"type": "number"},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None, "description": "메모"},
        "pageSize": {"type": "integer", "default": 5},
    }
    assert "outputSchema" not in entry


def documented(function, docstring="Does it."):
    function.__doc__ = docstring
    return function


def taking(hint, docstring="Does it."):
    def function(value: hint): ...

    return documented(function, docstring)


def giving(hint):
    def function() -> hint: ...

    return documented(function)


def starred(*values: int):
    """Does it."""


def generator():
    """Does it."""
    yield 1


class Unfinished(BaseModel):
    part: "Absent"  # noqa: F821


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        (taking(int, None), {}, "needs a docstring"),
        (taking(int, "Does it.\n\nArgs:\n    valeu: A number."), {}, "`valeu`, which is not a parameter"),
        (taking(int, "Does it.\n\nArgs:\n    value - A number."), {}, "`name: text`"),
        (documented(lambda value: 1), {"name": "a"}, "`value` has no type"),
        (taking(socket.socket), {}, "`value` has the unsupported type `socket.socket`"),
        (taking(Callable[[], int]), {}, "`value` has the unsupported type"),
        (taking("Absent"), {}, "'Absent' is not defined"),
        (taking(Unfinished), {}, "Absent"),
        (taking(Annotated[str, Field(pattern="(")]), {}, "regex"),
        (giving(list[socket.socket]), {}, "The result has the unsupported type"),
        (giving(bytes), {}, "Return Raw"),
        (starred, {}, "`values` cannot be passed by its name"),
        (generator, {}, "It is a generator"),
        (taking(int), {"name": "조회"}, "A name has 1 to 64"),
        (taking(int), {"readonly": True}, "`readonly` is not an option"),
        (taking(int), {"timeout_millis": 0}, "timeoutMillis"),
        (taking(int), {"threads": 0}, "`threads` must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistake_is_told_with_its_place(function, options, words):
    with pytest.raises(DefinitionError) as raised:
        entry_of(function, **options)
    assert str(raised.value).startswith(f"{__file__}:{function.__code__.co_firstlineno}: tool ")
    assert words in str(raised.value)


def test_annotation_that_is_read_late_and_names_nothing_is_a_mistake():
    # Before Python 3.14, only an annotation in quotation marks is read late.
    hint = "Absent" if sys.version_info >= (3, 14) else "'Absent'"
    exec(f"def function(value: {hint}): 'Does it.'", namespace := {})
    with pytest.raises(DefinitionError, match="'Absent' is not defined"):
        entry_of(namespace["function"])


def test_all_mistakes_are_told_at_once():
    service = Service("test")
    for function in (taking(int), giving(int), generator):
        service.tool(function)
    with pytest.raises(DefinitionError) as raised:
        service.app()
    duplicate, other = str(raised.value).splitlines()
    assert f"already used at {__file__}:{taking(int).__code__.co_firstlineno}" in duplicate
    assert "generator" in other


def test_name_in_place_of_the_function_is_explained():
    with pytest.raises(DefinitionError, match="name="):
        Service("test").tool("find")
