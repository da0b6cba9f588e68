import json
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bundlegate.search.index import Index
from bundlegate.search.postings import BLOCK_TOOLS
from bundlegate.search.texts import Document
from bundlegate.search.words import Words


def document(name, description="", aliases=(), **schema):
    return Document(json.dumps({"name": name, "description": description, "inputSchema": schema}).encode(), aliases)


TOOLS = {
    "policies": document("policies", "Lists the insurance policies of a customer."),
    "getHTTPStatusCode": document("getHTTPStatusCode", aliases=("legacy.ping",)),
    "repo": document("repo", "Works with GitHub."),
    "spaced": document("spaced", "보험 계약 조회"),
    "joined": document("joined", "대출상환내역을 반환합니다"),
    "decomposed": document("decomposed", unicodedata.normalize("NFD", "책 청구")),
    "enum": document("enum", properties={"state": {"enum": ["LAPSED", 4711, None, 1.5]}, "any": True}),
    "nested": document("nested", properties={"default": {"items": {"properties": {"zipCode": {}}}}}),
    "referring": document("referring", **{"$ref": "#/$defs/type", "$defs": {"type": {"description": "beneficiary"}}}),
    "example": document("example", examples=[{"description": "beneficiary"}]),
}
INDEX, NAMES = Index([list(TOOLS.values())]), list(TOOLS)


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("listing the policy", "policies"),
        ("http status", "getHTTPStatusCode"),
        ("ＳＴＡＴＵＳ", "getHTTPStatusCode"),
        ("ping", "getHTTPStatusCode"),
        ("github", "repo"),
        ("계약조회", "spaced"),
        ("계약을 조회해줘", "spaced"),
        (unicodedata.normalize("NFD", "계약에서"), "spaced"),
        ("상환 내역", "joined"),
        ("책을", "decomposed"),
        ("lapsed", "enum"),
        ("4711", "enum"),
        ("zip codes", "nested"),
        ("beneficiaries", "referring"),
    ],
)
def test_query_finds_its_tool(query, name):
    assert NAMES[INDEX.best(query, 5)[0]] == name
    assert [NAMES[each] for each in INDEX.with_every_word(query, np.zeros(INDEX.size, bool))] == [name]


def test_misspelt_word_is_found_and_an_unknown_one_is_not():
    assert NAMES[INDEX.best("insurnce", 5)[0]] == "policies"
    assert INDEX.best("xylophone", 5) == INDEX.best("?!", 5) == Index([]).best("policy", 5) == []


def test_tool_that_is_named_comes_first_whatever_the_meaning_says():
    index = Index([[document("get_user_list", "get user " * 9), document("get.user", "Something else.")]])
    assert index.best("get_user", 1) == index.best("get_user", 1, similarities=np.array([1.0, 0.0])) == [1]


def test_tools_out_of_sight_do_not_change_the_order():
    seen = [document("a", "apple"), document("b", "pear"), document("c", "pear plum")]
    hidden = [document(f"h{number}", "apple") for number in range(50)]
    among = np.arange(53) < 3
    assert Index([seen, hidden]).best("apple pear", 5, among) == Index([seen]).best("apple pear", 5) == [0, 1, 2]


def test_change_reads_only_its_block_and_gives_what_a_new_index_gives():
    large = [document(f"t{number}", f"item {number}") for number in range(3 * BLOCK_TOOLS)]
    first = Index([list(TOOLS.values()), large])
    large[300] = document("t300", "a giraffe")
    second = Index([list(TOOLS.values()), large], first)
    assert (first.tools_read, second.tools_read) == (len(TOOLS) + len(large), BLOCK_TOOLS)
    assert (first.best("giraffe", 5), second.best("giraffe", 5)) == ([], [len(TOOLS) + 300])
    assert second.best("item 700 policy", 20) == Index([list(TOOLS.values()), large]).best("item 700 policy", 20)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.text(), st.text())
def test_any_text_can_be_indexed_and_asked(description, query):
    index = Index([[document("one", description), document("two")]])
    assert set(index.best(query, 5)) <= {0, 1}
    assert 0 in index.best(f"one {query}", 5)
    assert set(index.with_every_word(query, np.zeros(2, bool))) <= {0, 1}


@pytest.mark.parametrize("word", ["계약을", "책", "Policies", "the", "GitHub", "IT", "a", "v2", "계약,", "naïve"])
@pytest.mark.parametrize("fragments", [False, True])
def test_tools_and_queries_have_the_same_terms(word, fragments):
    words = Words()
    assert words.bare_terms(word, fragments=fragments) == [term for term, _ in words.terms(word, fragments=fragments)]
