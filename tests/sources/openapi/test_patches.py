"""Of the media types that a PATCH offers, the one that fits the value is sent."""

import pytest

from tests.sources.openapi.documents import STRING, operation, record, sent, single

JSON_PATCH, MERGE_PATCH = "application/json-patch+json", "application/merge-patch+json"
OF_KUBERNETES = [JSON_PATCH, MERGE_PATCH, "application/strategic-merge-patch+json", "application/apply-patch+yaml"]
STEPS = [{"op": "remove", "path": "/a"}]


def as_openapi(schema, media_types):
    return single(method="patch", requestBody={"content": {name: {"schema": schema} for name in media_types}})


def as_swagger(schema, media_types):
    patch = operation({"name": "body", "in": "body", "schema": schema}, consumes=media_types)
    return {"swagger": "2.0", "info": {"title": "T", "version": "1"}, "paths": {"/x": {"patch": patch}}}


@pytest.mark.parametrize("written", [as_openapi, as_swagger])
@pytest.mark.parametrize(
    ("schema", "offered", "arguments", "media_type"),
    [
        ({"type": "object"}, OF_KUBERNETES, {"body": {"a": None}}, MERGE_PATCH),
        (record(a=STRING), OF_KUBERNETES, {"a": "b"}, MERGE_PATCH),
        ({"type": "array"}, [MERGE_PATCH, JSON_PATCH], {"body": STEPS}, JSON_PATCH),
        ({}, OF_KUBERNETES, {"body": {"a": 1}}, MERGE_PATCH),
        ({}, OF_KUBERNETES, {"body": STEPS}, JSON_PATCH),
        (record(a=STRING), [JSON_PATCH, "text/json"], {"a": "b"}, "text/json"),
        ({"type": "array"}, [JSON_PATCH], {"body": STEPS}, JSON_PATCH),
    ],
)
def test_media_type_fits_the_value(written, schema, offered, arguments, media_type):
    assert sent(written(schema, offered), arguments).headers["Content-Type"] == media_type
