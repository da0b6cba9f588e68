"""A body is in the charset that its Content-Type names."""

import pytest

from bundlegate.sources.openapi.styles import UnsendableError
from tests.sources.openapi.documents import STRING, posting, record, sent

FORM = "application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("media_type", "content"),
    [
        ("application/json;charset=EUC-KR", '{"a":"한 글&"}'.encode("euc-kr")),
        ("application/json;charset=x-windows-949", '{"a":"한 글&"}'.encode("cp949")),
        ("application/json;charset=UTF-8", '{"a":"한 글&"}'.encode()),
        (f"{FORM}; charset=euc-kr", b"a=%C7%D1%20%B1%DB%26"),
        (FORM, b"a=%ED%95%9C%20%EA%B8%80%26"),
    ],
)
def test_body_is_written_in_its_charset(media_type, content):
    request = sent(posting(record(a=STRING), media_type=media_type), {"a": "한 글&"})
    assert (request.headers["Content-Type"], request.body) == (media_type, content)


@pytest.mark.parametrize("kind", ["application/json", FORM])
def test_character_outside_the_charset_is_refused(kind):
    with pytest.raises(UnsendableError, match="EUC-KR"):
        sent(posting(record(a=STRING), media_type=f"{kind};charset=EUC-KR"), {"a": "😀"})
