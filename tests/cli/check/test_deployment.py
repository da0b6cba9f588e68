import json

import pytest

from bundlegate_contract.config_schema import Limits
from tests.cli.check.running import check, clean, findings
from tests.support.manifests import manifest
from tests.support.service import Answer


def checked(*bundles, options=(), **settings):
    config = json.dumps({"bundles": bundles, **settings})
    run = check("--config", "-", "--format", "json", *options, input=config, env={"KEY": "k-1"})
    return run, [(finding["bundle"], finding["rule"]) for finding in json.loads(run.stdout)["findings"]]


def test_each_bundle_is_fetched_with_its_headers_and_judged_by_its_terms(lab):
    service = lab.service(manifest(clean(endpoint="https://example.com/a")))
    run, found = checked(service.bundle("other", namePrefix="p_", headers={"X-Api-Key": "${KEY}"}))
    assert run.exit_code == 1
    assert found == [("other", "bundle-id-mismatch"), ("other", "untrusted-endpoint"), ("other", "name-prefix")]
    assert service.fetches[0].headers["X-Api-Key"] == "k-1"
    run, found = checked(service.bundle(trustedOrigins=["https://example.com"]))
    assert (run.exit_code, found, run.stderr) == (0, [], "")


def test_unreachable_bundle_does_not_hide_a_clash_between_the_others(lab):
    down = lab.service(Answer(status=503)).bundle("down")
    first, second = (lab.service(manifest(clean(), bundle_id=id_)).bundle(id_) for id_ in ("a", "b"))
    run, found = checked(down, first, second)
    assert (run.exit_code, found) == (2, [("b", "name-taken")])
    assert "bundle down cannot be fetched: the Tool Service answered HTTP 503" in run.stderr


def test_limits_of_the_configuration_apply(lab):
    bundle = lab.service(manifest(*(clean(f"t{n}") for n in range(30)))).bundle()
    assert checked(bundle, limits={"maxTools": 2})[1] == [("test", "too-many-tools")]
    assert checked(bundle, limits={"maxManifestBytes": 1024})[1] == [("test", "manifest-too-large")]


def test_timeout_is_held_to_the_cap_of_the_configuration(lab):
    bundle = lab.service(manifest(clean(meta={"timeoutMillis": 60_000}))).bundle()
    assert checked(bundle, maxTimeoutMillis=60_000)[1] == []
    assert checked(bundle, maxTimeoutMillis=59_999)[1] == [("test", "timeout-over-cap")]


def test_url_is_checked_like_a_file(lab, monkeypatch):
    url = lab.service(manifest(clean("a.b", title="x" * 2000))).bundle()["manifestUrl"]
    assert [finding["rule"] for finding in findings(url)] == ["unportable-name"]
    monkeypatch.setattr("bundlegate_contract.config_schema.Limits", lambda: Limits(maxManifestBytes=1024))
    assert [finding["rule"] for finding in findings(url)] == ["manifest-too-large"]


def test_pattern_that_matches_nothing_is_a_warning_on_the_configuration(lab):
    bundle = lab.service(manifest(clean(meta={"aliases": ["say"]}))).bundle()
    views = [{"path": "/mcp/few", "include": ["ech?", "say"], "exclude": ["ehco"]}]
    run, found = checked(bundle, views=views)
    assert (run.exit_code, found) == (0, [(None, "rule-matches-nothing")])
    [finding] = json.loads(run.stdout)["findings"]
    assert finding["pointer"] == "/views/0/exclude"
    assert '"ehco"' in finding["message"]
    assert checked(bundle, views=views, options=["--strict"])[0].exit_code == 1
    assert checked(bundle, views=views, options=["--ignore", "rule-matches-nothing"])[1] == []
    assert checked(bundle | {"namePrefix": "s"}, views=views)[1] == [("test", "name-prefix")]


def test_names_that_a_portable_view_makes_equal_collide(lab):
    settings = {"views": [{"path": "/mcp/few", "portableNames": True}], "options": ["--ignore", "unportable-name"]}
    together = lab.service(manifest(clean("a.b"), clean("a_b"))).bundle()
    apart = [
        lab.service(manifest(clean(name), bundle_id=id_)).bundle(id_) for id_, name in [("a", "a.b"), ("b", "a_b")]
    ]
    assert checked(together, **settings)[1] == [("test", "portable-name-collision")]
    run, found = checked(*apart, **settings)
    assert (run.exit_code, found) == (1, [("b", "portable-name-collision")])


def test_file_standard_input_and_url_with_an_etag_agree(lab, tmp_path):
    text = json.dumps(manifest(clean("a.b", description="계약 조회")), ensure_ascii=False).encode("utf-8-sig")
    (tmp_path / "manifest.json").write_bytes(text)
    url = lab.service(Answer(body=text, headers={"ETag": '"1"'})).bundle()["manifestUrl"]
    for source in (url, url, "-", tmp_path / "manifest.json"):
        assert [finding["rule"] for finding in findings(source, input=text)] == ["unportable-name"]


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("rediss://127.0.0.1:1?ssl_ca_certs=/nope", "ssl_ca_certs cannot be read"),
        ("redis://127.0.0.1:1?db=1&timeout=5s", "an option, timeout,"),
        ("redis+cluster://127.0.0.1:1?colour=red", "an option, colour,"),
    ],
)
def test_redis_url_that_would_stop_the_start_is_refused(lab, tmp_path, url, words):
    bundle = lab.service(manifest(clean())).bundle()
    (tmp_path / "config").write_text(json.dumps({"bundles": [bundle], "redisUrl": url}), encoding="utf-8")
    run = check("--config", tmp_path / "config")
    assert (run.exit_code, words in run.stderr) == (2, True)
    assert checked(bundle, redisUrl=url.partition("?")[0])[0].exit_code == 0


def test_required_bundle_gets_a_name_that_an_earlier_optional_one_has(lab):
    first, second = (lab.service(manifest(clean(), bundle_id=id_)).bundle(id_) for id_ in ("a", "b"))
    run, found = checked(first | {"optional": True}, second)
    assert (run.exit_code, found) == (1, [("a", "name-taken")])


def test_unreachable_optional_bundle_is_a_warning_and_the_patterns_of_others_are_judged(lab):
    down = lab.service(Answer(status=503)).bundle("down", optional=True, namePrefix="down_")
    bundles = down, lab.service(manifest(clean())).bundle()
    run, found = checked(*bundles, views=[{"path": "/mcp/few", "include": ["down_*", "ehco"]}])
    assert (run.exit_code, found) == (0, [("down", "optional-unreachable"), (None, "rule-matches-nothing")])
    unreachable, unmatched = (finding["message"] for finding in json.loads(run.stdout)["findings"])
    assert "HTTP 503" in unreachable
    assert '"ehco"' in unmatched
    assert checked(*bundles, options=["--strict"])[0].exit_code == 1
    assert checked(*bundles, options=["--strict", "--ignore", "optional-unreachable"])[0].exit_code == 0


def test_static_token_that_lacks_an_identity_claim_is_named(lab):
    bundle = lab.service(manifest(clean())).bundle(identityHeaders={"X-Dept": "org.dept"})
    token = {"subject": "job", "token": "job-token"}
    assert checked(bundle, auth={"tokens": [token]})[1] == [("test", "missing-claim")]
    assert checked(bundle, auth={"tokens": [token | {"claims": {"org": {"dept": "a"}}}]})[1] == []


def test_jobs_with_redis_and_no_state_key_draw_a_warning(lab):
    plain, jobs = (lab.service(manifest(clean(meta={"job": job}))).bundle() for job in (False, True))
    redis = {"redisUrl": "redis://127.0.0.1:1"}
    assert checked(jobs, **redis)[1] == [("test", "jobs-without-tasks")]
    assert checked(jobs, **redis, options=["--ignore", "jobs-without-tasks"])[1] == []
    assert checked(jobs, **redis, state={"key": "k" * 32})[1] == checked(jobs)[1] == checked(plain, **redis)[1] == []
