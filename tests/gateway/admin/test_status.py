import hashlib
import json

import pytest

from tests.cli.check.running import clean
from tests.gateway.admin.operating import Operator
from tests.support.gateway import text_of
from tests.support.manifests import manifest, tool
from tests.support.needs import EXAMPLES
from tests.support.service import Answer
from tests.support.waiting import eventually

PATHS = ("/", "/bundles?id=test", "/tools?name=a", "/changes", "/failures", "/status", "/metrics")
SECRETS = ["header-secret-0123", "query-secret-0123", "endpoint-secret-0123"]
GOOD = manifest(
    tool("a"),
    tool("off", meta={"enabled": False, "aliases": ["gone"]}),
    tool("old", meta={"listed": False}),
    revision="1",
)
OTHER = manifest(tool("b"), bundle_id="other", revision="1")


@pytest.fixture(scope="module")
def parts(module_lab):
    service, other = module_lab.service(GOOD), module_lab.service(OTHER)
    service.routes[f"/secret?key={SECRETS[1]}"] = lambda _: service.manifest
    bundle = service.bundle(headers={"X-Api-Key": SECRETS[0]}, manifestUrl=f"{service.url}/secret?key={SECRETS[1]}")
    views = [{"path": "/few", "include": ["a", "misspelt.*"]}]
    return Operator(module_lab, bundle, other.bundle("other"), views=views), service, other


@pytest.fixture
def healthy(parts):
    operator, service, other = parts
    service.manifest, other.manifest = GOOD, OTHER
    operator.refresh()
    return parts


def test_serving_copy_is_described_with_the_tools_that_it_hides(healthy):
    status = healthy[0].status()
    bundle = status["bundles"][0]
    del bundle["serving"]["ageSeconds"], bundle["serving"]["warnings"]
    assert bundle["serving"] == {
        "revision": "1",
        "digest": hashlib.sha256(json.dumps(GOOD).encode()).hexdigest(),
        "source": "fetch",
        "tools": 2,
        "disabledTools": ["off"],
        "closedTools": [],
        "withdrawnTools": [],
        "inheritedRules": [],
        "notIncluded": 0,
        "leftOut": 0,
        "stagedRules": [],
        "unlistedTools": ["old"],
    }
    assert (status["ready"], bundle["stale"], bundle["waiting"]) == (True, False, None)
    assert status["unmatchedPatterns"] == [{"key": "views[0].include", "pattern": "misspelt.*"}]


def test_refresh_of_one_bundle_answers_once_its_manifest_is_served(healthy):
    operator, service, other = healthy
    other.manifest = manifest(tool("b"), tool("c"), bundle_id="other", revision="2")
    requests = len(service.seen)
    bundle = operator.refresh(bundle="other")["bundles"][1]
    assert (bundle["lastAttempt"]["outcome"], bundle["serving"]["revision"]) == ("accepted", "2")
    assert operator.gateway.names() == ["a", "b", "c"]
    assert len(service.seen) == requests


def test_refused_attempt_is_kept_apart_from_what_is_served(healthy):
    operator, service, _ = healthy
    service.manifest = manifest(*(tool(f"t{number}", description=" ") for number in range(250)), revision="2")
    bundle = operator.refresh()["bundles"][0]
    attempt = bundle["lastAttempt"]
    assert (bundle["serving"]["revision"], attempt["revision"], attempt["outcome"]) == ("1", "2", "refused")
    assert (attempt["findingCount"], len(attempt["findings"])) == (250, 200)
    assert attempt["findings"][0].items() >= {"rule": "blank-description", "tool": "t0"}.items()
    assert "And 230 more" in operator.request("/bundles?id=test").text


def test_good_copy_that_lost_a_name_is_shown_even_after_a_failed_fetch(healthy):
    operator, _, other = healthy
    other.manifest = manifest(tool("a"), bundle_id="other", revision="2")
    operator.refresh()
    other.manifest = Answer(status=502)
    bundle = operator.refresh()["bundles"][1]
    waiting = bundle["waiting"]
    assert (waiting["revision"], waiting["reason"], waiting["findings"][0]["tool"]) == ("2", "name-taken", "a")
    assert bundle["lastAttempt"]["error"] == "the Tool Service answered HTTP 502"
    page = operator.request("/").text
    assert "Revision 2 is held back" in page
    assert "HTTP 502" in page


@pytest.mark.parametrize(
    "answer",
    [
        manifest(tool("a", endpoint=f"/a?key={SECRETS[2]}")),
        manifest(tool("a", endpoint=f"https://example.com/a?key={SECRETS[2]}")),
        manifest(tool("a", endpoint=[f"/a?key={SECRETS[2]}"])),
        Answer(SECRETS[0], status=500),
        Answer(SECRETS[0]),
        None,
    ],
)
def test_no_page_shows_a_secret_or_an_address(healthy, answer):
    operator, service, _ = healthy
    service.manifest = answer
    operator.refresh()
    pages = "".join(operator.request(path).raise_for_status().text for path in PATHS)
    assert [text for text in [*SECRETS, service.url] if text in pages] == []


def test_every_admitted_example_can_be_searched_and_shown(healthy):
    operator, service, _ = healthy
    paths = [*EXAMPLES.glob("warnings/*.json"), *EXAMPLES.glob("valid/*.json")]
    for path in sorted(path for path in paths if path.stem != "endpoints"):
        service.manifest = json.loads(path.read_bytes()) | {"bundleId": "test"}
        assert operator.refresh()["bundles"][0]["lastAttempt"]["outcome"] == "accepted", path.name
        for name in (entry["name"] for entry in service.manifest["tools"]):
            assert f'<code class="name">{name}</code>' in operator.request("/", params={"q": name}).text, path.name
            assert name in operator.page("/tools", name=name), path.name


def test_warnings_on_the_served_manifest_are_counted_and_the_first_are_shown(healthy):
    operator, service, _ = healthy

    def warnings_on(*tools):
        service.manifest = manifest(*tools)
        operator.refresh()
        return eventually(lambda: operator.status()["bundles"][0]["serving"]["warnings"])

    found = warnings_on(*(clean(f"a.{n}") for n in range(300)), clean(meta={"timeoutMillis": 30_001}))
    assert found["counts"] == {"unportable-name": 300, "timeout-over-cap": 1}
    assert [finding["tool"] for finding in found["findings"]] == [*(f"a.{n}" for n in range(10)), "echo"]
    page = operator.request("/bundles?id=test").text
    assert "300 warnings: <code>unportable-name</code>" in page
    assert "And 290 more" in page
    assert "a call ends after 30000 ms" in page
    assert warnings_on(clean()) == {"counts": {}, "findings": []}


def test_token_is_refused_and_repeated_nowhere(healthy):
    operator, service, _ = healthy
    token = "glpat-" + "a1B2" * 5
    service.manifest = manifest(tool(token, description=token, meta={"aliases": [token]}), revision=token)
    assert "leaked-token" in [found["rule"] for found in operator.refresh()["bundles"][0]["lastAttempt"]["findings"]]
    eventually(lambda: "leaked-token" in operator.gateway.output)
    pages = [operator.request(path).text for path in PATHS]
    assert token not in "".join([*pages, operator.gateway.output, operator.gateway.request("tools/list").text])


def test_endpoint_with_a_scheme_in_capitals_is_called(healthy):
    operator, service, _ = healthy
    service.manifest = manifest(tool("a", endpoint=f"{service.url.upper()}/tools/Other"))
    service.routes["/tools/Other"] = Answer("reached")
    operator.refresh()
    assert text_of(operator.gateway.call("a")) == "reached"


def test_console_shows_a_result_that_is_not_an_object(healthy):
    operator, service, _ = healthy
    service.manifest = manifest(tool(outputSchema={"type": "array", "items": {"properties": {"id": {}}}}))
    operator.refresh()
    page = operator.request("/tools?name=echo").text
    assert "<dd>a JSON array</dd>" in page
    assert "<code>[].id</code>" in page


def test_good_copy_says_which_bundle_it_waits_for(lab):
    service, other = lab.service(GOOD), lab.service(Answer(status=500))
    operator = Operator(lab, service.bundle(), other.bundle("other"), ready=False)
    status = operator.refresh()
    first = status["bundles"][0]
    assert (status["ready"], first["serving"], first["stale"]) == (False, None, True)
    assert (first["waiting"]["reason"], first["waiting"]["waitsFor"]) == ("other-bundles", ["other"])
    assert "until these have one: other." in operator.request("/").text
    assert operator.metrics()["snapshot_stale", "other"] == 1


def test_copy_from_redis_is_named_and_goes_stale_until_a_fetch_confirms_it(lab):
    service, redis = lab.service(GOOD), lab.redis()
    lab.gateway(service.bundle(), redisUrl=redis.url)
    eventually(redis.client.keys)
    service.manifest = Answer(status=500)
    operator = Operator(
        lab, service.bundle(), redisUrl=redis.url, refreshIntervalMillis=100, manifestTimeoutMillis=1000
    )
    eventually(lambda: operator.metrics()["snapshot_stale", "test"])
    serving = operator.status()["bundles"][0]["serving"]
    assert serving["source"] == "redis"
    assert serving["ageSeconds"] > 1.3
    service.manifest = GOOD
    eventually(lambda: not operator.metrics()["snapshot_stale", "test"])
    assert operator.status()["bundles"][0]["serving"]["source"] == "fetch"
