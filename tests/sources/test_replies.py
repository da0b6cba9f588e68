"""A reply that is written in an unusual way is read as carefully as a usual one."""

import json

import pytest

from bundlegate.protocol.results import RESULT_MEDIA_TYPE
from tests.support.gateway import LEGACY, text_of
from tests.support.manifests import manifest, tool
from tests.support.service import Answer

KEY = "key-9f8e7d6c5b4a39281706f5e4d3c2b1a0"


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.service(manifest(tool("plain"), tool("typed", outputSchema={"type": "object"})))


@pytest.fixture(scope="module")
def gateway(module_lab, service):
    return module_lab.gateway(service.bundle(headers={"Authorization": f"Bearer {KEY}"}))


def test_invalid_result_in_utf_16_is_shown_as_text_without_its_credential(gateway, service):
    body = json.dumps({"content": 5, "key": KEY}).encode("utf-16-le")
    service.routes["/tools/plain"] = Answer(body, content_type=f"{RESULT_MEDIA_TYPE}; charset=utf-16-le")
    assert text_of(gateway.call("plain")).endswith('{"content": 5, "key": "[secret]"}')


def test_long_object_after_a_space_is_given_as_structured_content(gateway, service):
    value = {"text": "x" * 70_000}
    service.routes["/tools/typed"] = Answer(f" {json.dumps(value)}")
    assert gateway.call("typed", version=LEGACY)["structuredContent"] == value
