"""The specification's table of styles, cell by cell."""

import pytest

from tests.sources.openapi.documents import INTEGER, STRING, STRINGS, parameter, record, sent, single

VALUES = [
    (STRING, ""),
    (STRING, "blue"),
    (STRINGS, ["blue", "black", "brown"]),
    (record(R=INTEGER, G=INTEGER, B=INTEGER), {"R": 100, "G": 200, "B": 150}),
]
LIST, PAIRS, MEMBERS = "blue,black,brown", "R,100,G,200,B,150", "R=100,G=200,B=150"
TABLE = {
    ("path", "matrix", False): [";color", ";color=blue", f";color={LIST}", f";color={PAIRS}"],
    ("path", "matrix", True): [";color", ";color=blue", ";color=blue;color=black;color=brown", ";R=100;G=200;B=150"],
    ("path", "label", False): [".", ".blue", f".{LIST}", f".{PAIRS}"],
    ("path", "label", True): [".", ".blue", ".blue.black.brown", ".R=100.G=200.B=150"],
    ("path", "simple", False): [None, "blue", LIST, PAIRS],
    ("path", "simple", True): [None, "blue", LIST, MEMBERS],
    ("header", "simple", False): ["", "blue", LIST, PAIRS],
    ("header", "simple", True): ["", "blue", LIST, MEMBERS],
    ("query", "form", False): ["color=", "color=blue", f"color={LIST}", f"color={PAIRS}"],
    ("query", "form", True): ["color=", "color=blue", "color=blue&color=black&color=brown", "R=100&G=200&B=150"],
    ("query", "spaceDelimited", False): [None, None, *(f"color={each.replace(',', '%20')}" for each in (LIST, PAIRS))],
    ("query", "pipeDelimited", False): [None, None, *(f"color={each.replace(',', '%7C')}" for each in (LIST, PAIRS))],
    ("query", "deepObject", True): [None, None, None, "color%5BR%5D=100&color%5BG%5D=200&color%5BB%5D=150"],
    ("query", "deepObject", False): [None, None, None, "color%5BR%5D=100&color%5BG%5D=200&color%5BB%5D=150"],
}
for cookie_style in ("form", "cookie"):
    TABLE["cookie", cookie_style, False] = TABLE["query", "form", False]
    # The table has & for form, which the specification itself calls wrong between cookies.
    TABLE["cookie", cookie_style, True] = [cell.replace("&", "; ") for cell in TABLE["query", "form", True]]
CELLS = [
    (*row, *value, cell) for row in TABLE for value, cell in zip(VALUES, TABLE[row], strict=True) if cell is not None
]


@pytest.mark.parametrize(("place", "style", "explode", "schema", "value", "cell"), CELLS)
def test_a_value_is_written_as_the_table_says(place, style, explode, schema, value, cell):
    declared = parameter("color", place, schema, style=style, explode=explode)
    given = single(declared, path="/x{color}" if place == "path" else "/x", version="3.2.0")
    url, headers, _ = sent(given, {"color": value})
    found = {"path": url[2:], "query": url[3:], "header": headers.get("color"), "cookie": headers.get("Cookie")}
    assert found[place] == cell
