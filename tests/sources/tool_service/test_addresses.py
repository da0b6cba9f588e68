import pytest

from tests.catalog.admission.judging import BASE, admitted, faults, findings
from tests.support.manifests import manifest, tool

TRUSTED = {"trustedOrigins": ["https://other.test"]}


def url_of(document, **settings):
    return admitted(document, **settings).tools[0].binding


def test_address_is_the_most_specific_one_declared():
    meta = {"endpoint": "/meta"}
    assert url_of(manifest(tool(endpoint="/own", meta=meta), endpoint="/all")) == f"{BASE}/own"
    assert url_of(manifest(tool(meta=meta), endpoint="/all")) == f"{BASE}/meta"
    assert url_of(manifest(tool(), endpoint="/all/?v=2")) == f"{BASE}/all/echo?v=2"
    assert url_of(manifest(tool("a/b"))) == f"{BASE}/a/b"


@pytest.mark.parametrize("base", [BASE, f"{BASE}/"])
@pytest.mark.parametrize("path", ["a", "/a", "a/", "a..b", "a%20b", "a?next=../b", "@other.test", "/a:b"])
def test_relative_endpoint_is_appended_to_the_base(base, path):
    assert url_of(manifest(tool(endpoint=path)), baseEndpoint=base) == f"{BASE}/{path.removeprefix('/')}"


@pytest.mark.parametrize(
    "path",
    [
        *["..", "../a", "/a/../../b", "a/..?b", "//other.test/a", "..;/a", "..;x=1/a", "..\\a", "\\\\other.test"],
        *["%2e%2e/a", ".%2E/a", "..%2fa", "%252e%252e/a", "/%2fother.test", "..%5ca", "..%3b/a", "..%20/a"],
    ],
)
def test_relative_endpoint_may_not_leave_the_base(path):
    assert faults(manifest(tool(endpoint=path, meta={"endpoint": path}), endpoint=path)) == [
        ("endpoint-leaves-base", pointer) for pointer in ("/endpoint", "/tools/0/_meta/endpoint", "/tools/0/endpoint")
    ]


@pytest.mark.parametrize(
    "url", ["http://service.test:8080/a", "HTTP://Service.Test:8080", "https://other.test:443/a?b"]
)
def test_absolute_endpoint_on_a_known_origin_is_used_as_it_is(url):
    assert url_of(manifest(tool(endpoint=url)), **TRUSTED) == url


@pytest.mark.parametrize(
    "url",
    [
        "http://service.test/a",
        "https://service.test:8080/a",
        "http://other.test/a",
        "https://other.test.third.test/a",
        "https://other.test@third.test/a",
        "https://user:secret@other.test/a",
        "https://other.test:99999/a",
        "https:other.test",
        "ftp://other.test/a",
    ],
)
def test_any_other_absolute_endpoint_is_refused_with_both_settings_named(url):
    (finding,) = findings(manifest(tool(endpoint=url)), **TRUSTED)
    assert finding.rule == "untrusted-endpoint"
    assert "trustedOrigins" in finding.message
    assert "ignoreManifestEndpoints" in finding.message
    assert "secret" not in finding.message


@pytest.mark.parametrize("endpoint", ["", "a b", "a#b", f"{BASE}/a\r\nb", pytest.param("a" * 8001, id="long")])
def test_endpoint_that_cannot_be_sent_is_refused(endpoint):
    assert faults(manifest(tool(endpoint=endpoint))) == [("invalid-endpoint", "/tools/0/endpoint")]


@pytest.mark.parametrize("endpoint", ["/own", "../a", "https://third.test/a"])
def test_ignored_endpoints_are_neither_used_nor_judged(endpoint):
    document = manifest(tool(endpoint=endpoint, meta={"endpoint": endpoint}), endpoint=endpoint)
    assert url_of(document, ignoreManifestEndpoints=True) == f"{BASE}/echo"
