"""What the caller gets for each kind of reply from a Tool Service."""

import base64
import gzip
import json
import re
import zlib
from pathlib import Path

import pytest

from tests.support.gateway import ERAS, text_of
from tests.support.manifests import manifest, tool
from tests.support.needs import missing
from tests.support.service import Answer

RESULT = "application/vnd.bundlegate.result+json"
MAX_REPLY_BYTES = 1_000_000
TOTAL = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
BINARY = bytes(range(256))
BINARY_64 = base64.b64encode(BINARY).decode()
SECRET = 'key/"0123456789'


@pytest.fixture(scope="module")
def service(module_lab):
    read = tool("read", annotations={"readOnlyHint": True})
    return module_lab.service(manifest(tool("write"), read, tool("typed", outputSchema=TOTAL)))


@pytest.fixture(scope="module")
def gateway(module_lab, service):
    bundle = service.bundle(headers={"Authorization": f"Bearer {SECRET}"})
    return module_lab.gateway(bundle, limits={"maxReplyBytes": MAX_REPLY_BYTES})


@pytest.fixture
def result_for(service, gateway):
    def call(answer, name="write", **options):
        service.seen.clear()
        service.routes[f"/tools/{name}"] = answer
        return gateway.call(name, headers={"X-Request-Id": "req-1"}, **options)

    return call


def text_result(text):
    return {"content": [{"type": "text", "text": text}], "isError": False}


def error_of(result):
    assert result["isError"] is True
    assert "structuredContent" not in result
    return text_of(result)


@pytest.mark.parametrize("content_type", ["application/json", "text/plain", "application/hal+json", "text/csv", None])
@pytest.mark.parametrize("status", [200, 201])
def test_json_or_text_is_one_block_with_the_body_as_sent(result_for, content_type, status):
    body = '{ "이름": "홍길동",\n "sum": 12345678901234567.10, "sum": 1E3 }'
    assert result_for(Answer(body, status, content_type)) == text_result(body)


@pytest.mark.parametrize(
    ("charset", "codec", "text"),
    [
        ("EUC-KR", "euc_kr", "계약 조회"),
        ('"euc-kr"', "euc_kr", "계약 조회"),
        ("EUC-KR", "cp949", "똠방각하"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("MS949", "cp949", "똠방각하"),
        ("x-windows-949", "cp949", "똠방각하"),
        ("windows-949", "cp949", "똠방각하"),
        ("x-Johab", "johab", "계약"),
        ("windows-31j", "cp932", "契約①"),
        ("Shift_JIS", "shift_jis", "契約"),
        ("x-mswin-936", "gbk", "合同"),
        ("x-windows-950", "cp950", "合約"),
        ("x-windows-874", "cp874", "สัญญา"),
        ("ISO-8859-1", "latin-1", "café"),
        ("UTF-8", "utf-8-sig", "계약"),
        ("UTF-16", "utf-16", "계약"),
        ("UTF-16", "utf-16-be", "계약"),
        ("UTF-32", "utf-32-be", "계약"),
        ("x-UTF-16LE-BOM", "utf-16", "계약"),
    ],
)
def test_text_is_decoded_by_its_charset(result_for, charset, codec, text):
    content_type = f"text/plain;charset={charset}"
    assert result_for(Answer(text.encode(codec), 200, content_type)) == text_result(text)
    assert text in error_of(result_for(Answer(text.encode(codec), 400, content_type)))


@pytest.mark.parametrize(
    ("charset", "body"),
    [
        ("utf-8", b"\xb0\xe8"),
        ("klingon", b"a"),
        ("hex", b"61"),
        ("punycode", b"abc-"),
        ("unicode_escape", b"\\ud800"),
        ("utf-7", b"+2AA-"),
    ],
)
def test_undecodable_text_is_an_error_that_names_the_charset(result_for, charset, body):
    content_type = f"text/plain; charset={charset}"
    assert charset in error_of(result_for(Answer(body, 200, content_type)))
    assert "HTTP 400" in error_of(result_for(Answer(body, 400, content_type)))


@pytest.mark.parametrize("parameters", [";", "; charset", "; charset=", "; a*=1; a*0=2", "; charset*=''utf-8"])
def test_odd_content_type_parameters_do_not_fail_the_call(result_for, parameters):
    assert result_for(Answer("ok", 200, "text/plain" + parameters)) == text_result("ok")


@pytest.mark.parametrize("version", ERAS)
def test_output_schema_adds_structured_content_with_its_digits(service, gateway, version):
    body = '{"total": "unchecked", "total": 12345678901234567.10}'
    service.routes["/tools/typed"] = Answer(body)
    reply = gateway.request("tools/call", {"name": "typed"}, version=version)
    assert text_of(reply.json()["result"]) == body
    assert '"structuredContent":{"total":12345678901234567.10}' in reply.text


def test_structured_content_is_decoded_by_the_charset(result_for):
    answer = Answer('{"total":1,"name":"계약"}'.encode("euc_kr"), 200, "application/json;charset=EUC-KR")
    assert result_for(answer, "typed")["structuredContent"] == {"total": 1, "name": "계약"}


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer({"total": "1"}), "total"),
        (Answer([1]), "must be of type object"),
        (Answer(b"", 204), "holds no JSON"),
        (Answer(BINARY, 200, "image/png"), "holds no JSON"),
        (Answer('{"total": NaN}'), "JSON"),
        (Answer("[" * 129 + "]" * 129), "maxJsonDepth"),
        (Answer({"content": []}, 200, RESULT), "holds no JSON for structuredContent"),
        (Answer({"content": [], "structuredContent": {}}, 200, RESULT), "total"),
    ],
)
def test_output_schema_mismatch_is_an_error(result_for, answer, cause):
    assert cause in result_for(answer, "typed")["content"][0]["text"]
    assert result_for(answer, "typed")["isError"]


@pytest.mark.parametrize("status", [200, 202, 204])
def test_empty_reply_is_success_that_says_so(result_for, status):
    assert result_for(Answer(b"", status)) == text_result(
        f"The call succeeded (HTTP {status}), and the reply is empty."
    )


@pytest.mark.parametrize(("kind", "media_type"), [("image", "image/png"), ("audio", "audio/wav")])
def test_image_and_audio_become_blocks(result_for, kind, media_type):
    result = result_for(Answer(BINARY, 200, f"{media_type};charset=UTF-8"))
    assert (result["content"][0], result["isError"]) == (
        {"type": kind, "data": BINARY_64, "mimeType": media_type},
        False,
    )


# Spring's CharacterEncodingFilter can put a charset on any reply.
@pytest.mark.parametrize("parameter", ["", ";charset=UTF-8", ";charset=ISO-8859-1"])
def test_other_binary_reply_is_an_embedded_resource(result_for, parameter):
    block, note = result_for(Answer(BINARY, 200, "application/pdf" + parameter))["content"]
    assert note["text"] == "The reply is a file: application/pdf, 256 bytes."
    assert block["resource"] == {"uri": "bundlegate:reply/write", "mimeType": "application/pdf", "blob": BINARY_64}


@pytest.mark.parametrize("is_error", [False, True])
def test_declared_result_is_passed_on(result_for, is_error):
    content = [
        {"type": "text", "text": "계약", "annotations": {"audience": ["user"], "priority": 0.5}},
        {"type": "image", "data": "AAAA" * 200_000, "mimeType": "image/png", "annotations": {"priority": 1}},
        {"type": "audio", "data": BINARY_64, "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "doc:1", "name": "one", "size": 3.0},
        {"type": "resource", "resource": {"uri": "doc:2", "text": "two"}},
        {"type": "resource", "resource": {"uri": "doc:3", "blob": BINARY_64}},
    ]
    declared = {"content": content, "structuredContent": {"total": 1.5, "none": None}, "isError": is_error}
    assert result_for(Answer(declared, 200, RESULT), "typed", version="2025-11-25") == declared


def test_declared_result_loses_nulls_and_unknown_fields(result_for):
    block = {"type": "text", "text": "ok", "annotations": None, "host": "db-1"}
    declared = {"content": [block], "structuredContent": None, "isError": None, "_meta": {"host": "db-1"}}
    assert result_for(Answer(declared, 200, RESULT)) == text_result("ok")


def test_declared_error_needs_no_structured_content(result_for):
    declared = {"content": [{"type": "text", "text": "closed"}], "structuredContent": {"code": 7}, "isError": True}
    assert error_of(result_for(Answer(declared, 200, RESULT), "typed")) == "closed"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{", "JSON"),
        ({}, "content is required"),
        ({"content": [], "isError": "false"}, "isError"),
        ({"content": [{"type": "text"}]}, "content[0].text"),
        ({"content": [{"type": "video"}]}, "content[0]"),
        ({"content": [{"type": "image", "data": "?", "mimeType": "image/png"}]}, "content[0].data"),
    ],
)
def test_invalid_declared_result_is_an_error_that_names_the_field(result_for, body, cause):
    assert cause in error_of(result_for(Answer(body, 200, RESULT)))


def test_4xx_shows_status_and_body_without_spring_internals(result_for):
    internals = dict.fromkeys(["path", "instance", "trace", "exception"], "com.example.Internal")
    body = json.dumps({"message": "계약 없음", **internals})
    text = error_of(result_for(Answer(body, 404, "application/problem+json")))
    assert text == 'The tool refused the call (HTTP 404): {"message":"계약 없음"}'


@pytest.mark.parametrize("message", ['"\\ud83d"', "NaN", "[" * 200 + "]" * 200], ids=["surrogate", "nan", "deep"])
def test_4xx_json_that_cannot_be_read_shows_no_trace(result_for, message):
    text = error_of(result_for(Answer(f'{{"message":{message},"trace":"com.example.Internal"}}', 400)))
    assert "HTTP 400" in text
    assert "Internal" not in text


def test_4xx_body_is_cut_at_4_kib_between_characters(result_for):
    text = error_of(result_for(Answer("가" * 5000, 422, "text/plain")))
    assert text.endswith(": " + "가" * (4096 // 3) + "… (cut)")


@pytest.mark.parametrize(
    "answer", [Answer("<h1>Tomcat</h1>", 403, "text/html"), Answer("\n<!DOCTYPE html><p>Tomcat", 403, None)]
)
def test_4xx_html_is_dropped(result_for, answer):
    assert error_of(result_for(answer)) == "The tool refused the call (HTTP 403)."


@pytest.mark.parametrize("body", [f"bad key {SECRET}", {"message": f"bad key {SECRET}"}])
def test_4xx_does_not_quote_the_bundles_credential(result_for, body):
    text = error_of(result_for(Answer(body, 401)))
    assert "bad key [secret]" in text
    assert "0123456789" not in text


@pytest.mark.parametrize("status", [500, 502, 503])
@pytest.mark.parametrize("name", ["read", "write"])
def test_5xx_shows_only_the_kind_and_the_request_id(result_for, service, name, status):
    body = b"NullPointerException"
    text = error_of(result_for(Answer(body, status, headers={"Location": f"{service.url}/elsewhere"}), name))
    assert f"HTTP {status}" in text
    assert "req-1" in text
    assert ("outcome is unknown" in text) == (name == "write")
    assert not re.search(r"NullPointer|127\.0\.0\.1|elsewhere", text)
    assert [seen.path for seen in service.calls] == [f"/tools/{name}"]


@pytest.mark.parametrize("encoding", ["identity", "gzip", "deflate"])
def test_reply_limit_counts_bytes_after_decompression(result_for, encoding):
    pack = {"identity": bytes, "gzip": gzip.compress, "deflate": zlib.compress}[encoding]
    fits, too_large = (
        Answer(pack(b"a" * size), headers={"Content-Encoding": encoding})
        for size in (MAX_REPLY_BYTES, MAX_REPLY_BYTES + 1)
    )
    assert len(text_of(result_for(fits))) == MAX_REPLY_BYTES
    text = error_of(result_for(too_large))
    assert "maxReplyBytes" in text
    assert "The tool ran" in text


def test_reply_that_declares_too_much_is_refused_unread(result_for):
    assert "maxReplyBytes" in error_of(result_for(Answer(b"a", headers={"Content-Length": MAX_REPLY_BYTES + 1})))


def test_gzip_bomb_is_not_inflated(result_for, gateway):
    status = Path(f"/proc/{gateway.process.pid}/status")
    if not status.exists():
        missing("there is no /proc to read a process's peak memory from")

    def peak_kib():
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1])

    packer = zlib.compressobj(wbits=31)
    head, mebibyte = (packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    before = peak_kib()
    result = result_for(Answer(head + mebibyte * 500, headers={"Content-Encoding": "gzip"}))
    assert "maxReplyBytes" in error_of(result)
    assert peak_kib() - before < 30_000


def test_reply_that_cannot_be_decompressed_is_not_asked_for_again(result_for, service):
    text = error_of(result_for(Answer(b"not gzip at all", headers={"Content-Encoding": "gzip"}), "read"))
    assert "dropped" not in text
    assert len(service.calls) == 1
