"""Whatever a result's shape, its pages fit, are valid, and together lose nothing."""

import json

import jmespath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bundlegate.core.jsontext import encode
from bundlegate.core.paging import page_of_json, page_of_text
from bundlegate.core.selecting import SelectError, problem_of, selected

LIMIT, ROOM = 4096, 2900
TEXTS = st.builds(
    lambda piece, count: piece * count, st.text('a가\n\x01"😀', max_size=8), st.sampled_from([1, 30, 900])
)
VALUES = st.recursive(
    st.none() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.text("ab.가", max_size=3), inner, max_size=4),
    max_leaves=12,
)


def reassembled(value):
    """Reads a value page by page, and each item that is too long by the expression that its page names."""
    text, offset, whole = encode(value), 0, None
    if len(text) <= ROOM:
        return value
    while True:
        page = page_of_json(text, offset, ROOM, LIMIT)
        assert len(page.text) <= ROOM
        part, own = (jmespath.search(page.path or "@", each) for each in (json.loads(page.text), value))
        if page.too_long:
            item = reassembled(jmespath.search(page.too_long, value))
            part = [item] if isinstance(own, list) else part | {list(own)[offset + page.shown]: item}
        whole = part if whole is None else whole | part if isinstance(part, dict) else whole + part
        if (offset := offset + page.shown + bool(page.too_long)) >= page.total:
            assert whole == own
            return value


@settings(max_examples=200, derandomize=True, deadline=None)
@given(VALUES)
def test_json_is_read_whole(value):
    assert reassembled(value) == value


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(TEXTS).map("".join))
def test_text_is_read_whole(text):
    pages = [page_of_text(text.encode(), 0, ROOM, LIMIT)]
    while (offset := sum(page.shown for page in pages)) < pages[0].total:
        pages.append(page_of_text(text.encode(), offset, ROOM, LIMIT))
        assert pages[-1].shown
    assert b"".join(page.text for page in pages) == text.encode()
    assert max(len(page.text) for page in pages) <= ROOM


def test_long_number_is_cut_too():
    digits = b"3." + b"14" * 9000
    assert page_of_json(b'{"pi":%b}' % digits, 0, ROOM, LIMIT)[:6] == (b"{}", "items", 0, 1, "", "pi")
    page = page_of_json(digits, 0, ROOM, LIMIT)
    assert (0 < len(page.text) <= ROOM, digits.startswith(page.text), page.shown < page.total) == (True,) * 3


PRICES = (
    b'[{"p":19.99,"id":12345678901234567890123},{"p":0.10,"id":1},{"p":0.20,"id":2},{"p":1.2345678901234567890123}]'
)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("[].p", "[19.99,0.10,0.20,1.2345678901234567890123]"),
        ("[?p == `19.99`].id", "[12345678901234567890123]"),
        ("sum([?p < `1`].p)", "0.30"),
        ("avg([?p < `1`].p)", "0.15"),
        ("min_by(@, &p)", '{"p":0.10,"id":1}'),
        ("to_string([1].p)", '"0.10"'),
        ("[abs([3].p), abs(`-2`), abs(`-0.5`)]", "[1.2345678901234567890123,2,0.5]"),
        (
            "[floor(sum([[0].id, [0].p])), ceil(sum([[0].id, [0].p]))]",
            "[12345678901234567890142,12345678901234567890143]",
        ),
    ],
)
def test_numbers_keep_their_digits_and_compare_and_add(expression, value):
    assert problem_of(expression) is None
    assert selected(expression, PRICES, 1000).decode() == value


@pytest.mark.parametrize(
    ("expression", "words"),
    [("[?a = 1]", "character"), ("lenght(@)", "length"), ("sum()", "takes 1"), ("(" * 900, ""), ("a" * 1001, "longer")],
)
def test_bad_expression_is_known_without_a_result(expression, words):
    assert words in problem_of(expression)


def test_failure_quotes_nothing_of_the_result():
    with pytest.raises(SelectError, match=r"^gives sum\(\) a value that is not of the type array-number$"):
        selected("sum(@)", b'["private"]', 1000)
