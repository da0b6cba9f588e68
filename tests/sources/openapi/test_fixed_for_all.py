"""What `"*"` fixes is never the caller's to give, wherever an operation has it."""

import pytest

from bundlegate.sources.openapi.styles import UnsendableError
from tests.sources.openapi.documents import (
    INTEGER,
    STRING,
    judged,
    operation,
    parameter,
    posting,
    public,
    record,
    sent,
    single,
)
from tests.support.checking import MismatchError

MINE = {"overrides": {"*": {"fixedArguments": {"tenant": "7"}}}}
FILTER = single(parameter("filter", schema=record("tenant", tenant=INTEGER, q=STRING)))
MAP = single(parameter("filter", schema={"type": "object", "additionalProperties": STRING}))
OPEN = record(a=STRING) | {"additionalProperties": True}


def test_member_of_a_spread_object_is_hidden_and_sent():
    assert public(FILTER, **MINE)["inputSchema"]["properties"]["filter"] == record(q=STRING) | {
        "additionalProperties": False
    }
    assert sent(FILTER, {"filter": {"q": "a"}}, **MINE).url == "/x?q=a&tenant=7"
    assert sent(FILTER, {}, **MINE).url == "/x?tenant=7"


@pytest.mark.parametrize(
    ("given", "arguments"),
    [(FILTER, {"filter": {"tenant": 8}}), (MAP, {"filter": {"Tenant": "8"}}), (posting(OPEN), {"tenant": "8"})],
    ids=["member", "map", "open body"],
)
def test_caller_cannot_give_it(given, arguments):
    # If no operation declared the name, it would count as renamed, and the tool would be withheld.
    given = given | {"paths": given["paths"] | {"/y": {"get": operation(parameter("tenant"), name="other")}}}
    assert "8" in str(sent(given, arguments, "op"))
    with pytest.raises((MismatchError, UnsendableError)):
        sent(given, arguments, "op", **MINE)


def test_tool_whose_whole_body_has_it_is_left_out():
    given = posting({"oneOf": [record("tenant", tenant=STRING), record("a", a=STRING)]})
    assert "inside `body`" in judged(given, **MINE).findings[1].message


def test_one_tool_may_still_fix_a_further_field_of_a_form():
    given = posting(OPEN, media_type="application/x-www-form-urlencoded")
    assert sent(given, {"a": "1"}, overrides={"op": {"fixedArguments": {"b": "2"}}}).body == b"a=1&b=2"


def test_member_with_the_name_of_an_api_key_is_not_offered():
    given = FILTER | {"components": {"securitySchemes": {"key": {"type": "apiKey", "in": "query", "name": "tenant"}}}}
    assert sent(given, {"filter": {"q": "a"}}).url == "/x?q=a"
