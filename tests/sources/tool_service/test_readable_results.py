"""Whatever a service answers, a model gets text that it can act on, and nothing that it must not see."""

import base64
import json
import time
from email.utils import formatdate
from urllib.parse import quote

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from bundlegate.net.replies import Reply
from bundlegate.protocol.content import content_of
from bundlegate.sources import reply_headers
from bundlegate.sources.error_bodies import error_body
from bundlegate.sources.secrets import Secrets
from tests.support.gateway import text_of
from tests.support.manifests import manifest, tool
from tests.support.service import Answer

RESULT = "application/vnd.bundlegate.result+json"
ORDER = {"type": "object", "properties": {"orderNo": {"type": "string"}, "total": {"type": "number"}}}
TRACE = "java.lang.IllegalStateException: no\n\tat com.example.Internal.run(Internal.java:12)"
BOOT = {"timestamp": "2027-01-01", "status": 400, "error": "Bad Request", "path": "/Internal", "message": "why"}
HEADERS = {"X-Tenant": "production", "X-Branch": "seoul-branch-01", "X-Api-Key": "hush", "X-Odd": "a1b2c3d4e5f6"}
HEADERS["Authorization"] = "Bearer long-credential"


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.service(manifest(tool("write"), tool("order", outputSchema=ORDER)))


@pytest.fixture(scope="module")
def gateway(module_lab, service):
    return module_lab.gateway(service.bundle(headers=HEADERS), circuitBreaker={"failures": 1000}, env={"TZ": "KST-9"})


@pytest.fixture
def result_for(service, gateway):
    def call(answer, name="write", **options):
        service.routes[f"/tools/{name}"] = answer
        return gateway.call(name, **options)

    return call


def texts(result):
    return [block["text"] for block in result["content"] if block["type"] == "text"]


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "why", "trace": TRACE}},
        {"errors": [{"cause": BOOT}]},
        [BOOT | {"trace": "Internal", "exception": "Internal"}],
        {"message": "why", "cause": {"stackTrace": [{"className": "Internal", "methodName": "run"}]}},
        {"type": "about:blank", "title": "Conflict", "status": 409, "detail": "why", "instance": "/Internal"},
        {"message": "why: " + json.dumps({"trace": TRACE})},
        {"detail": f"why {TRACE}"},
        f"why {TRACE}",
        {"message": "why [com.acme.Internal.b(Internal.java:42), java.base/a.B.c(Native Method)]"},
        *({"message": "why " + TRACE.replace("\n\t", gap)} for gap in ("<EOL>\t", "<EOL><EOL>?", "<EOL>")),
        {"message": "400: " + json.dumps({"trace": TRACE + ' "a", b', **BOOT})},
        "400: " + json.dumps({"cause": json.dumps({"status": 400, "trace": TRACE, **BOOT})}),
        "400: " + json.dumps({"stackTrace": [{"className": "Internal"}] * 2, "message": "why"}),
        json.dumps({"message": "why", "trace": TRACE + "\n\tat a.B.c(B.java:1)" * 20_000}),
    ],
    ids=lambda body: str(body)[:30],
)
def test_springs_internals_are_dropped_at_any_depth(result_for, body):
    text = text_of(result_for(Answer(body, 400)))
    assert "why" in text
    assert "Internal" not in text


@pytest.mark.parametrize(
    "body",
    [
        'Invalid argument {"path": "a"}: use b',
        '{"errors":[{"path":"items[0].sku","message":"unknown"}],"instance":"db-1","trace":"step 3"}',
        '{"status":404,"path":"docs/계약.md","exception":"holiday","amount":1.10}',
        "Unknown function [math.floor(x), math.ceil(x)]<EOL>at line 3",
        "The tenant production has no branch seoul-branch-01.",
    ],
)
def test_services_own_words_and_keys_are_kept(result_for, body):
    assert text_of(result_for(Answer(body, 400))) == f"The tool refused the call (HTTP 400): {body}"


def test_success_that_echoes_the_headers_loses_only_the_credential(result_for):
    result = result_for(Answer(HEADERS))
    body, note = texts(result)
    assert json.loads(body) == HEADERS | {"Authorization": "Bearer [secret]"}
    assert "replaced a credential" in note


def test_secrets_are_hidden_in_every_kind_of_error(result_for):
    words = "hush and a1b2c3d4e5f6"
    declared = Answer({"content": [{"type": "text", "text": words}], "isError": True}, content_type=RESULT)
    for result in (result_for(Answer(words, 400)), result_for(declared), result_for(Answer({"total": words}), "order")):
        assert "[secret] and [secret]" in text_of(result)


@pytest.mark.parametrize("content_type", ["application/json", RESULT])
def test_write_whose_reply_does_not_match_says_that_it_ran_and_carries_the_reply(result_for, content_type):
    value = {"orderNo": "A-100", "total": "3"}
    result = result_for(
        Answer({"structuredContent": value} if content_type == RESULT else value, 201, content_type), "order"
    )
    explanation, body = texts(result)
    assert (result["isError"], json.loads(body)) == (True, value)
    assert all(words in explanation for words in ("The tool ran", "total", "may have been made"))


@pytest.mark.parametrize("answer", [Answer({"total": "재고 없음"}), Answer(status=202)])
def test_reply_that_does_not_match_is_not_called_a_success(result_for, answer):
    text = " ".join(texts(result_for(answer, "order")))
    assert "may have been made" in text
    assert "succeeded" not in text


@pytest.mark.parametrize(
    ("flags", "is_error"),
    [
        ({"error": True}, True),
        ({"is_error": True}, True),
        ({"error": 1}, False),
        ({"isError": False, "error": True}, False),
    ],
)
def test_jacksons_spellings_of_is_error_count(result_for, flags, is_error):
    result = result_for(Answer({"content": [{"type": "text", "text": "a"}], **flags}, content_type=RESULT))
    assert (result["isError"], texts(result)) == (is_error, ["a"])


def test_declared_result_keeps_its_location(result_for):
    result = result_for(Answer({"structuredContent": {}}, 201, RESULT, {"Location": "/orders/7"}), "order")
    assert texts(result) == ["{}", 'Location: "/orders/7"']


@pytest.mark.parametrize("body", [b"", b'{"id":7}'])
@pytest.mark.parametrize(
    ("sent", "shown"),
    [("/orders/7", "/orders/7"), ("SELF/orders/7?a=1", "/orders/7?a=1"), ("https://files.example/7",) * 2],
)
def test_location_is_told_without_the_services_address(result_for, service, body, sent, shown):
    result = result_for(Answer(body, 201, headers={"Location": sent.replace("SELF", service.url)}))
    assert texts(result)[-1].endswith(f'Location: "{shown}"')
    assert not body or texts(result)[0] == body.decode()


@pytest.mark.parametrize("declared", [{}, {"content": []}, {"content": None}])
def test_structured_content_alone_is_text_too(result_for, declared):
    body = json.dumps({**declared, "structuredContent": {"이름": "N"}}).replace('"N"', "1.10")
    assert texts(result_for(Answer(body, content_type=RESULT))) == ['{"이름":1.10}']


@pytest.mark.parametrize(
    "disposition",
    [
        f"attachment; filename=\"x.pdf\"; filename*=UTF-8''{quote('계약 서.pdf')}",
        f'attachment; filename="{quote("계약 서.pdf")}"',
        'attachment; filename="계약 서.pdf"'.encode().decode("latin-1"),
    ],
)
def test_download_keeps_its_name(result_for, disposition):
    result = result_for(Answer(b"%PDF", 200, "application/pdf", {"Content-Disposition": disposition}))
    assert texts(result) == ['The reply is the file "계약 서.pdf": application/pdf, 4 bytes.']
    assert result["content"][0]["resource"]["uri"].endswith(quote("계약 서.pdf"))


@pytest.mark.parametrize(
    ("media_type", "kind"), [("image/svg+xml", "text"), ("image/tiff", "resource"), ("image/jpg", "image")]
)
def test_only_images_that_model_apis_take_are_image_blocks(result_for, media_type, kind):
    block = {"type": "image", "mimeType": media_type, "data": base64.b64encode(b"<svg/>").decode()}
    for answer in (Answer(b"<svg/>", 200, media_type), Answer({"content": [block]}, 200, RESULT)):
        assert result_for(answer)["content"][0]["type"] == kind


def test_escapes_become_characters_and_digits_stay(result_for):
    body = r'{ "name": "\ud64d\uae38 \ud83d\ude00", "raw": "\\ud64d \u0022\u000a\u005c", "n": 1.10e2 }'
    assert texts(result_for(Answer(body))) == [body.replace(r"\ud64d\uae38 \ud83d\ude00", "홍길 😀")]


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        (Answer("\r\n"), "The call succeeded (HTTP 200), and the reply is empty."),
        (Answer("\ufeff", content_type="text/plain"), "The call succeeded (HTTP 200), and the reply is empty."),
        (Answer({"content": [{"type": "text", "text": " "}]}, content_type=RESULT), "The call succeeded."),
        (Answer({"content": [{"type": "text", "text": ""}], "structuredContent": {}}, content_type=RESULT), "{}"),
    ],
)
def test_blank_text_counts_as_none(result_for, answer, text):
    assert texts(result_for(answer)) == [text]


@pytest.mark.parametrize("status", [429, 503])
def test_wait_is_stated(result_for, status):
    assert "Retry in 120 s." in text_of(result_for(Answer(status=status, headers={"Retry-After": "120"})))
    due = time.time() + 3630
    for date in (formatdate(due, usegmt=True), time.asctime(time.gmtime(due))):
        assert "Retry in 36" in text_of(result_for(Answer(status=status, headers={"Retry-After": date})))
    assert "Retry" not in text_of(result_for(Answer(status=status, headers={"Retry-After": "soon"})))


@pytest.mark.parametrize(("status", "outcome"), [(401, "denied"), (403, "denied"), (404, "tool_error")])
def test_refused_key_has_an_outcome_of_its_own(result_for, gateway, status, outcome):
    result_for(Answer(status=status))
    assert gateway.events("tool_call")[-1]["outcome"] == outcome


PIECES = st.lists(st.sampled_from(["\\", "u", "00", "22", "5c", "d83d", '"', "\n", "\0", "가", "é", "😀", "\x7f"])).map(
    "".join
)


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(PIECES | st.text())
def test_unescaping_never_changes_a_value(text):
    for spelt in (json.dumps([text]), json.dumps([text]).replace('\\"', "\\u0022") if "\\" not in text else "[]"):
        [block] = content_of("application/json", spelt.encode(), "t")
        assert json.loads(block.text) == json.loads(spelt)


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(
            [*"{}[]:,\"\\;=*'% ", "trace", "filename", "utf-8", "a.B", "\udcb0", "9" * 30, "//", "attachment"]
        )
    ).map("".join)
)
def test_any_header_or_error_body_gives_text(text):
    headers = dict.fromkeys(["Retry-After", "Content-Disposition", "Location"], text)
    body = error_body(Reply(400, {}, text.encode(errors="surrogateescape")), 128, Secrets([("secret", "suspected")]))
    told = [
        reply_headers.wait_advice(headers),
        reply_headers.file_name(headers),
        reply_headers.location(headers, "http://a", Secrets()),
        body,
    ]
    assert "".join(filter(None, told)).encode().decode() == "".join(filter(None, told))
