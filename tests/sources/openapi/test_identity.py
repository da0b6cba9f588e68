"""A model cannot say who is calling."""

import pytest

from bundlegate.sources.openapi.styles import UnsendableError
from tests.sources.openapi.documents import STRING, judged, parameter, posting, public, sent, single

AS_THE_CALLER = {"identityHeaders": {"Sudo": "sub"}}


def arguments_of(given, **settings):
    return list(public(given, **settings)["inputSchema"]["properties"])


@pytest.mark.parametrize("name", ["X-User-Id", "x_user", "Remote-User", "X-Auth-Request-Email", "Sudo", "X-User-Roles"])
def test_header_that_names_the_caller_is_no_argument_and_the_finding_says_how_to_fill_it(name):
    given = single(parameter(name, "header"), parameter("X-User-Language", "header"), parameter("userId"))
    assert arguments_of(given) == ["X-User-Language", "userId"]
    assert "identityHeaders" in judged(given).findings[0].message
    assert sent(given, {}, overrides={"op": {"fixedArguments": {name: "robot"}}}).headers[name] == "robot"


def test_parameter_with_the_name_of_an_identity_header_is_no_argument():
    assert arguments_of(single(parameter("sudo"), parameter("page")), **AS_THE_CALLER) == ["page"]


@pytest.mark.parametrize(
    ("given", "arguments"),
    [
        (single(parameter("filter", schema={"type": "object"})), {"filter": {"sudo": "admin"}}),
        (posting({"type": "object", "properties": {"a": STRING}, "additionalProperties": True}), {"sudo": "admin"}),
    ],
)
def test_nor_can_it_be_sent_in_a_map_or_an_open_body(given, arguments):
    with pytest.raises(UnsendableError):
        sent(given, arguments, **AS_THE_CALLER)


def test_fixed_header_is_matched_in_any_case():
    request = sent(
        single(parameter("x-user-id", "header")), {}, overrides={"op": {"fixedArguments": {"X-User-Id": "a"}}}
    )
    assert request.headers["X-User-Id"] == "a"
