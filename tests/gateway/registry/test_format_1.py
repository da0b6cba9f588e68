"""format_1_copy.json is a value as the first release wrote it to Redis. Never edit it."""

from pathlib import Path

from tests.gateway.admin.operating import Operator
from tests.gateway.registry.test_redis import DOWN, key
from tests.support.service import Answer
from tests.support.waiting import eventually


def test_copy_with_unknown_fields_and_warnings_still_opens(lab):
    service, redis = lab.service(DOWN), lab.redis()
    service.routes["/tools/a.b"] = Answer({"found": 1})
    redis.client.set(key(service.bundle()), Path(__file__).with_name("format_1_copy.json").read_bytes())
    operator = Operator(lab, service.bundle(), redisUrl=redis.url)
    assert operator.gateway.names() == ["a.b"]
    assert operator.gateway.call("old", version="2025-11-25")["structuredContent"] == {"found": 1}
    warnings = eventually(lambda: operator.status()["bundles"][0]["serving"]["warnings"])
    assert warnings["counts"].keys() >= {"misspelt-field", "unportable-name", "timeout-over-cap"}
