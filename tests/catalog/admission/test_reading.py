import codecs
import json

import pytest

from tests.catalog.admission.judging import admitted, faults, findings, listing, nested
from tests.support.manifests import manifest, tool

DOCUMENT = manifest(tool(title="계약 조회"), tool("other"))
TEXT = json.dumps(DOCUMENT, indent="\t", ensure_ascii=False)


def test_bom_crlf_and_surrounding_space_change_nothing():
    assert listing(codecs.BOM_UTF8 + f"\n {TEXT}\n".replace("\n", "\r\n").encode()) == listing(DOCUMENT)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(b"", id="empty"),
        pytest.param(b"<html>Sign in</html>", id="html"),
        pytest.param(TEXT.encode()[:-9], id="cut"),
        pytest.param(TEXT.encode() * 2, id="twice"),
        pytest.param(TEXT.encode("euc-kr"), id="euc-kr"),
        pytest.param(TEXT.encode("utf-16"), id="utf-16"),
        pytest.param(b'{"a": NaN}', id="nan"),
        pytest.param(b'{"a": 1e999999999}', id="huge"),
        pytest.param(rb'{"a": "\ud800"}', id="surrogate"),
    ],
)
def test_text_that_is_not_json_is_refused(text):
    assert faults(text) == [("invalid-json", "")]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_encoding_is_named(encoding):
    [finding] = findings(TEXT.encode(encoding))
    assert f"it is in {encoding.upper()}, not UTF-8" in finding.message


def test_empty_text_is_called_empty():
    assert "it is empty" in findings(b"\r\n")[0].message


@pytest.mark.parametrize("document", [None, [], "text", 1])
def test_manifest_must_be_an_object(document):
    assert faults(document) == [("wrong-type", "")]


@pytest.mark.parametrize(
    ("limit", "needed", "rule"),
    [("maxManifestBytes", len(TEXT.encode()), "manifest-too-large"), ("maxTools", 2, "too-many-tools")],
)
def test_size_limit_is_exact_and_named(limit, needed, rule):
    admitted(TEXT.encode(), limits={limit: needed})
    (finding,) = findings(TEXT.encode(), limits={limit: needed - 1})
    assert finding.rule == rule
    assert limit in finding.message


@pytest.mark.parametrize(("place", "room"), [(manifest, 127), (lambda **extra: manifest(tool(**extra)), 125)])
def test_depth_is_counted_from_the_root_of_the_manifest(place, room):
    admitted(place(extra=nested(lambda value: [value], room, 0)))
    (finding,) = findings(place(extra=nested(lambda value: [value], room + 1, 0)))
    assert finding.rule == "too-deep"
    assert "maxJsonDepth" in finding.message


@pytest.mark.parametrize("frame", [b"%b", b'{"extra":%b}', b'{"tools":[%b]}'])
def test_enormous_nesting_is_refused(frame):
    assert faults(frame % (b"[" * 500_000 + b"]" * 500_000)) == [("too-deep", "")]
