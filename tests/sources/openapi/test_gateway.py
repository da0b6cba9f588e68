"""A REST service behind a real gateway process."""

import json
import os

import pytest

from tests.gateway.admin.operating import Operator
from tests.sources.openapi.documents import INTEGER, STRING, body, document, operation, parameter, record, ref
from tests.support.gateway import ERAS, GatewayProcess, text_of
from tests.support.issuer import bearer
from tests.support.manifests import manifest, tool
from tests.support.service import Answer
from tests.support.token_endpoint import TokenEndpoint
from tests.support.waiting import eventually

DOCS = "/v3/api-docs"
NUMBER = parameter("no", "path", ref("No"), required=True)
PATHS = {
    "/claims/{no}": {
        "get": operation(NUMBER, parameter("X-User", "header"), name="getClaim"),
        "delete": operation(NUMBER, name="deleteClaim"),
    },
    "/claims": {
        "get": operation(name="listClaims"),
        "post": operation(name="createClaim", requestBody=body(record("amount", amount=INTEGER))),
    },
    "/actuator/env": {"get": operation(name="env")},
}
READS = ["getClaim", "listClaims"]
BOMB = "openapi: 3.0.3\na0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


def claims(number=STRING):
    return document(PATHS, {"No": number}, servers=[{"url": "http://unused.invalid/api"}])


def rest(lab, given=None):
    service = lab.service()
    service.routes |= {DOCS: given or claims(), "/api/claims/C-1": {"reason": "입원"}}
    return service


def bundle(service, **settings):
    return {"id": "claims", "openapiUrl": service.url + DOCS, **settings}


def rules(holder):
    return [found["rule"] for found in holder["findings"]]


def test_two_lines_of_configuration_serve_the_reads_and_count_the_rest(lab):
    service = rest(lab)
    operator = Operator(lab, bundle(service))
    gateway = operator.gateway
    for era in ERAS:
        assert gateway.names(version=era) == READS
        assert json.loads(text_of(gateway.call("getClaim", {"no": "C-1"}, version=era))) == {"reason": "입원"}
    assert "error" in gateway.request("tools/call", {"name": "deleteClaim", "arguments": {"no": "C-1"}}).json()
    assert {seen.method for seen in service.seen} == {"GET"}
    for counts in (gateway.events("manifest_adopted")[0], operator.status()["bundles"][0]["serving"]):
        assert (counts["tools"], counts["notIncluded"], counts["leftOut"]) == (2, 3, 0)
    page = operator.page("/bundles", id=operator.status()["bundles"][0]["id"])
    assert "REST service, GET /" in operator.page("/tools", name="getClaim")
    assert "3 not included" in page
    assert "Without include, no write is served" in page
    assert "manifest" not in page


@pytest.mark.parametrize("kind", ["url", "file"])
def test_serve_needs_no_configuration(lab, tmp_path, kind):
    service = rest(lab)
    (file := tmp_path / "청구 #1.json").write_text(json.dumps(claims()), encoding="utf-8")
    source = [service.url + DOCS] if kind == "url" else [os.fspath(file), "--base-endpoint", service.url]
    gateway = GatewayProcess({}, arguments=["serve", "--port", "0", "--include", "create*", "--openapi", *source])
    lab.callback(gateway.close)
    gateway.wait_listening()
    assert gateway.names() == ["createClaim"]
    assert json.loads(text_of(gateway.call("createClaim", {"amount": 5}))) == {"amount": 5}
    assert (service.seen[-1].method, service.seen[-1].path) == ("POST", "/api/claims")
    assert gateway.terminate() == 0


def test_operation_has_scopes_validation_limits_credentials_and_an_audit_line(lab):
    service, endpoint = rest(lab), TokenEndpoint(lab.service())
    tokens = [{"subject": "reader", "token": "r" * 32}, {"subject": "writer", "token": "w" * 32, "scopes": ["write"]}]
    gateway = lab.gateway(
        bundle(service, include=["*Claim"], oauth=endpoint.settings(), identityHeaders={"X-User": "sub"}),
        auth={"tokens": tokens},
        access=[{"tools": ["*"], "scopes": []}, {"bundles": ["claims"], "writes": True, "scopes": ["write"]}],
        rateLimits=[{"tools": ["createClaim"], "calls": 1, "perSeconds": 3600}],
    )
    reader, writer = ({"headers": bearer(each["token"])} for each in tokens)
    assert gateway.names(**reader) == ["getClaim"]
    gateway.request("tools/call", {"name": "deleteClaim", "arguments": {"no": "C-1"}}, **reader)
    gateway.call("getClaim", {"no": "C-1", "X-User": "writer"}, **reader)
    gateway.call("getClaim", {"no": "C-1"}, **reader)
    for _ in range(2):
        gateway.call("createClaim", {"amount": 5}, **writer)
    assert gateway.terminate() == 0
    assert [(line["caller"], line["tool"], line["outcome"]) for line in gateway.events("tool_call")] == [
        ("reader", "deleteClaim", "forbidden"),
        ("reader", "getClaim", "invalid_arguments"),
        ("reader", "getClaim", "ok"),
        ("writer", "createClaim", "ok"),
        ("writer", "createClaim", "rate_limited"),
    ]
    assert [seen.headers["X-User"] for seen in service.seen] == [None, "reader", "writer"]
    assert {seen.headers["Authorization"] for seen in service.seen} == {f"Bearer {endpoint.issued[0]}"}


@pytest.fixture(scope="module")
def running(module_lab):
    service = rest(module_lab)
    return service, Operator(module_lab, bundle(service), limits={"maxManifestBytes": 100_000})


@pytest.mark.parametrize(
    ("bad", "rule", "words"),
    [
        ({"status": "UP"}, "not-openapi", "neither `openapi` nor `swagger`"),
        (manifest(tool()), "not-openapi", "manifestUrl"),
        (Answer("<!DOCTYPE html><title>Sign in</title>", content_type="text/html"), "not-openapi", "login page"),
        (Answer(b""), "not-openapi", "empty"),
        (Answer(json.dumps(claims())[:200]), "invalid-json", "JSON"),
        (claims(ref("No")), "broken-reference", "circular-ref"),
        (claims({"$ref": "file:///no/such.json"}), "broken-reference", "never fetched"),
        (Answer(BOMB), "invalid-yaml", "alias bomb"),
        (claims({"description": "x" * 100_000}), "manifest-too-large", "maxManifestBytes"),
    ],
    ids=["other JSON", "manifest", "login", "empty", "cut", "loop", "file", "bomb", "large"],
)
def test_bad_document_keeps_the_last_good_list_and_is_logged_once(running, bad, rule, words):
    service, operator = running
    service.routes[DOCS] = claims()
    assert operator.refresh()["bundles"][0]["lastAttempt"]["outcome"] in ("accepted", "unchanged")
    logged = len(operator.gateway.events("manifest_refused"))
    service.routes[DOCS] = bad
    for _ in range(3):
        attempt = operator.refresh()["bundles"][0]["lastAttempt"]
        assert (attempt["outcome"], rules(attempt)[0]) == ("refused", rule)
    assert words in json.dumps(attempt)
    assert rule in operator.request("/").text
    assert operator.gateway.names() == READS
    assert not operator.gateway.call("getClaim", {"no": "C-1"}).get("isError")
    assert len(operator.gateway.events("manifest_refused")) == logged + 1


def test_reference_to_another_origin_is_never_fetched_and_costs_one_tool_only_at_first(lab):
    other = lab.service()
    other.routes["/no.json"] = STRING
    broken = claims({"$ref": f"{other.url}/no.json"})
    service = rest(lab, broken)
    operator = Operator(lab, bundle(service))
    assert operator.gateway.names() == ["listClaims"]
    warnings = eventually(lambda: operator.status()["bundles"][0]["serving"]["warnings"])
    assert [(each["rule"], each["tool"], each["pointer"]) for each in warnings["findings"]] == [
        ("external-ref", "getClaim", "/components/schemas/No/$ref")
    ]
    assert "1 left out, because of a fault: " in operator.page("/bundles", id=operator.status()["bundles"][0]["id"])
    for given in (claims(), broken):
        service.routes[DOCS] = given
        attempt = operator.refresh()["bundles"][0]["lastAttempt"]
        assert operator.gateway.names() == READS
    assert rules(attempt) == ["broken-reference", "external-ref"]
    assert other.seen == []


def test_renumbered_name_is_breaking_in_the_log(lab):
    def numbered(*paths):
        return document({path: {"get": operation(name=f"get_{n}")} for n, path in enumerate(paths, 1)})

    service = rest(lab, numbered("/claims"))
    operator = Operator(lab, bundle(service))
    service.routes[DOCS] = numbered("/agents", "/claims")
    operator.refresh()
    [line] = eventually(lambda: operator.gateway.events("manifest_changed"))
    assert line["level"] == "warning"
    assert [(each["tool"], each["rule"], each["verdict"]) for each in line["changes"]] == [
        ("get_1", "operation-moved", "breaking"),
        ("get_2", "tool-renamed", "breaking"),
        ("get_1", "tool-added", "compatible"),
    ]


def test_log_tells_in_one_line_what_is_left_out_and_not_what_is_dropped(lab):
    odd = {f"/{n}": {"get": operation(parameter("q", schema={"maxLenght": 1}), name=f"t{n}")} for n in range(300)}
    odd |= {f"/{n}/**": {"get": operation(name=f"w{n}")} for n in range(400)}
    operator = Operator(lab, bundle(rest(lab, document(odd))))
    for _ in range(3):
        operator.refresh()
    assert operator.gateway.terminate() == 0
    [line] = [json.loads(line) for line in operator.gateway.output.split("\n") if "left-out" in line]
    assert set(rules(line)) == {"left-out"}
    assert len(line["findings"]) < line["findingCount"] == 400


def test_excluded_tool_of_a_manifest_draws_no_warning(lab):
    service = lab.service(manifest(tool("kept.a"), tool("excluded.a")))
    operator = Operator(lab, service.bundle(exclude=["excluded.*"]))
    warnings = eventually(lambda: operator.status()["bundles"][0]["serving"]["warnings"])
    assert {each["tool"] for each in warnings["findings"]} == {"kept.a"}
