"""What the tests of search share."""

import json

from tests.support.gateway import text_of

VIEW = {"path": "/find", "search": True}


def found(gateway, query, *, path="/find", limit=None, **options):
    result = gateway.call("search_tools", {"query": query, "limit": limit}, url=gateway.origin + path, **options)
    assert not result["isError"], result
    assert json.loads(text_of(result)) == result["structuredContent"]
    return result["structuredContent"]["tools"]


def names(gateway, query, **options):
    return [entry["name"] for entry in found(gateway, query, **options)]
