import re

import pytest

from bundlegate.core.possessive import any_number_of


@pytest.mark.parametrize(("group", "text", "matched"), [("ab?c", "aca", "ac"), ("(?!END).", "abENDx", "ab")])
def test_repetition_that_fails_takes_nothing(group, text, matched):
    assert re.match(any_number_of(group), text)[0] == matched


def test_nothing_is_given_back():
    assert re.match(any_number_of("a") + "a", "aaa") is None
