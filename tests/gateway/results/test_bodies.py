"""The body of a result is what a model sees, and nothing is dropped but a repetition."""

import json

import pytest

from bundlegate.core.jsontext import encode
from bundlegate.protocol.result_bodies import divided, with_texts_in_body

ROWS = [{"id": 1, "note": None}, {"id": 2, "note": "둘"}]


def parts_of(texts, structured):
    blocks = [{"type": "text", "text": each if isinstance(each, str) else json.dumps(each, indent=2)} for each in texts]
    return divided([encode(blocks)[1:-1]], None if structured is None else encode(structured))


@pytest.mark.parametrize(
    ("texts", "structured", "body", "others"),
    [
        ([ROWS, "Link: next"], None, ROWS, 1),
        (ROWS, None, ROWS, 0),
        (ROWS, {"result": ROWS}, ROWS, 0),
        (ROWS[:1], {"result": ROWS[:1]}, ROWS[:1], 0),
        ([], {"result": []}, [], 0),
        (["a", "b"], {"result": ["a", "b"]}, ["a", "b"], 0),
        ([ROWS], {"result": ROWS}, ROWS, 0),
        ([{"result": ROWS}], {"result": ROWS}, {"result": ROWS}, 0),
        (['{"name":"x"}'], {"content": '{"name":"x"}'}, {"name": "x"}, 0),
        ([ROWS[0]], {"id": 1}, ROWS[0], 0),
        ([{"a": 1}], {"a": True}, {"content": {"a": 1}, "structuredContent": {"a": True}}, 0),
        (["Two rows."], {"rows": ROWS}, {"rows": ROWS}, 1),
        ([ROWS], {"count": 2}, {"content": ROWS, "structuredContent": {"count": 2}}, 0),
    ],
)
def test_body(texts, structured, body, others):
    parts = parts_of(texts, structured)
    assert (json.loads(parts.body.text), len(parts.others)) == (body, others)


def test_long_prose_beside_a_structure_becomes_part_of_the_body():
    parts = with_texts_in_body(parts_of(["Two rows."], {"rows": ROWS}))
    assert (json.loads(parts.body.text), parts.others) == ({"text": "Two rows.", "data": {"rows": ROWS}}, [])


def test_structure_with_more_digits_than_the_text_is_no_repetition():
    block, exact = encode({"type": "text", "text": '{"rate": 0.1}'}), b'{"rate":0.10000000000000000001}'
    assert exact in divided([block], exact).body.text
    assert divided([block], b'{"rate":0.10}').body.text == b'{"rate":0.1}'


def test_embedded_files_keep_their_addresses():
    files = [{"type": "resource", "resource": {"uri": f"file:///{name}", "text": f"In {name}."}} for name in "ab"]
    parts = divided([encode(files)[1:-1]], None)
    note = "The text above is from file:///a"
    assert (parts.body.text, json.loads(parts.others[0])["text"]) == (b"In a.", note)
    assert with_texts_in_body(parts).body.text.decode() == f"In a.\n{note}\nFrom file:///b\nIn b."


def test_links_count_towards_the_size_and_become_lines_of_the_body():
    links = [{"type": "resource_link", "uri": f"file:///{number}", "name": "n"} for number in range(3)]
    parts = divided([encode([{"type": "text", "text": "Found:"}, *links])[1:-1]], None)
    assert parts.size - len("Found:") == parts.others_bytes == sum(len(encode(each)) for each in links)
    joined = with_texts_in_body(parts)
    assert (joined.others, list(map(json.loads, joined.body.text.splitlines()[1:]))) == ([], links)


def test_link_with_a_stray_member_of_an_embedded_file_is_still_a_link():
    link = {"type": "resource_link", "uri": "file:///a", "name": "n", "resource": 5}
    parts = divided([encode([{"type": "text", "text": "Found:"}, link])[1:-1]], None)
    assert with_texts_in_body(parts).body.text == b"Found:\n" + encode(link)
