"""What a reply says outside its body: the headers for paging, and redirects."""

import pytest

from tests.sources.openapi.documents import document, operation, record
from tests.support.manifests import manifest, tool
from tests.support.service import Answer

KEY = "Zk39aQp71LmW0x5c"
APP = "9f8a7b6c5d4e3f2a1b0c"
DECLARED = ["X-RateLimit-Remaining", "Set-Cookie", "X-Auth-Token", "X-Session-Id", "X-Next-Page-Token", "X-Echo"]
TYPED = {"200": {"content": {"application/json": {"schema": record(n={"type": "integer"})}}}}


@pytest.fixture(scope="module")
def service(module_lab):
    plain = {method: operation(name=method) for method in ("get", "head", "post")}
    redirects = {status: {"description": "Elsewhere"} for status in ("301", "302", "307")}
    paths = {
        "/items": plain,
        "/declared": {"get": operation(name="declared", responses={"200": {"$ref": "#/x-list"}})},
        "/file": {method: operation(name=f"{method}_file", responses=TYPED | redirects) for method in ("get", "post")},
        "/typed": {"post": operation(name="typed", responses=TYPED)},
    }
    service = module_lab.service(manifest(tool()))
    service.routes["/doc"] = document(paths, **{"x-list": {"headers": {name: {} for name in DECLARED}}})
    return service


@pytest.fixture(scope="module")
def gateway(module_lab, service):
    rest = {"id": "rest", "openapiUrl": f"{service.url}/doc", "include": ["*", "declared"], "outputSchemas": True}
    return module_lab.gateway(rest | {"headers": {"X-Api-Key": KEY, "X-App": APP}}, service.bundle())


@pytest.fixture
def answered(gateway, service):
    """Whether the result is an error, and the text of each of its blocks."""

    def call(name, body=b"[]", status=200, content_type="application/json", **headers):
        headers = {header.replace("_", "-"): value for header, value in headers.items()}
        for path in ("/items", "/declared", "/file", "/typed", "/tools/echo"):
            service.routes[path] = Answer(body, status, content_type, headers)
        service.seen.clear()
        result = gateway.call(name)
        assert len([seen for seen in service.calls if seen.path != "/doc"]) == 1
        return result["isError"], [block["text"] for block in result["content"]]

    return call


@pytest.mark.parametrize("name", ["get", "echo"])
@pytest.mark.parametrize("body", ["[1]", "\n[1]"])
@pytest.mark.parametrize(
    "header", ["X-Total-Count", "X-Next-Page", "X-Total", "X-HasMore", "X-WP-TotalPages", "x-ms-continuation"]
)
def test_paging_header_follows_the_body_in_a_block_of_its_own(answered, name, body, header):
    assert answered(name, body, **{header: "64"}) == (False, [body, f"The reply's headers:\n{header}: 64"])


def test_reply_without_such_headers_has_one_block(answered):
    others = {"X-Request-Id": "1", "X-Total-Time": "2", "X-RateLimit-Remaining": "3", "Set-Cookie": "a=b"}
    assert answered("get", **others) == (False, ["[]"])


def test_declared_headers_are_shown_but_never_a_cookie_or_a_credential(answered):
    headers = dict.fromkeys(DECLARED, "7") | {"ETag": 'W/"a"', "X-Echo": f"got {KEY}"}
    assert answered("declared", **headers)[1][1].splitlines()[1:] == [
        "X-RateLimit-Remaining: 7",
        "X-Next-Page-Token: 7",
        "X-Echo: got [secret]",
        'ETag: W/"a"',
    ]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("{origin}/items?page=2", "/items?page=2"),
        ("https://gitea.internal:3000/items?page=2", "/items?page=2"),
        ("/items?page=2&private_token=abc&k=" + KEY, "/items?page=2&private_token=[secret]&k=[secret]"),
        ("/items?appid=" + APP, "/items?appid=[secret]"),
        ("{origin}/items;jsessionid=AB12?pageToken=abc", "/items;jsessionid=[secret]?pageToken=abc"),
        ("https://user:word@docs.example.com/paging", "https://docs.example.com/paging"),
    ],
)
def test_url_loses_the_services_origin_and_any_secret(answered, service, url, shown):
    url = url.format(origin=service.url)
    assert answered("get", Link=f'<{url}>; rel="next"')[1][1].endswith(f'Link: <{shown}>; rel="next"')
    assert answered("post", b"", 201, Location=url)[1][0].endswith(f'Location: "{shown}"')


def test_head_describes_a_body_of_any_size_and_its_pages(answered):
    headers = {"Content-Length": 10**12, "Last-Modified": "Wed, 21 Oct 2015 07:28:00 GMT", "X-Total-Count": 64}
    _, (said, described) = answered("head", b"", 200, "video/mp4", **headers)
    assert said == "The call succeeded (HTTP 200)."
    assert described.splitlines()[1:] == ["Content-Type: video/mp4", *(f"{k}: {v}" for k, v in headers.items())]


@pytest.mark.parametrize(
    ("name", "status"), [("post", 303), ("echo", 303), ("get", 303), ("post_file", 302), ("get_file", 307)]
)
def test_redirect_that_is_the_result_is_a_success_with_its_location(answered, service, name, status):
    said = f'The call succeeded (HTTP {status}), and the reply is empty. Location: "/orders/7"'
    assert answered(name, "<a>See</a>", status, "text/html", Location=f"{service.url}/orders/7") == (False, [said])


def test_json_body_of_a_303_is_kept(answered):
    assert answered("post", '{"id":7}', 303, Location="/orders/7") == (False, ['{"id":7}', 'Location: "/orders/7"'])


def test_304_says_that_nothing_has_changed(answered):
    said = ["Nothing has changed (HTTP 304).", "The reply's headers:\nETag: a"]
    assert answered("get", b"", 304, ETag="a") == (False, said)


@pytest.mark.parametrize(
    ("name", "status"),
    [("get", 301), ("get", 302), ("head", 301), ("get_file", 301), ("post", 308), ("post_file", 307), ("echo", 307)],
)
def test_moved_resource_says_where_it_is_and_that_nothing_was_done(answered, service, name, status):
    is_error, [text] = answered(name, b"", status, Location=f"{service.url}/renamed")
    assert (is_error, "was not carried out" in text, "unknown" in text) == (True, True, False)
    assert text.endswith('Location: "/renamed"')


def test_undeclared_302_after_a_write_may_mean_either(answered):
    is_error, (text, location) = answered("post", b"", 302, Location="/orders/7")
    assert (is_error, "The outcome is unknown" in text, location) == (True, True, 'Location: "/orders/7"')


@pytest.mark.parametrize(("name", "status"), [("post", 303), ("get_file", 302), ("get", 302)])
@pytest.mark.parametrize(
    "page",
    [
        "/user/login",
        "/oauth2/start?rd=%2Fitems",
        "/users/sign_in?next=/a",
        "https://sso.example.com/realms/a/protocol/openid-connect/auth?x",
    ],
)
def test_redirect_to_a_login_page_is_never_a_success(answered, name, status, page):
    is_error, [text] = answered(name, b"", status, Location=page)
    assert (is_error, "login page" in text, "example.com" in text) == (True, True, False)


def test_303_for_a_tool_with_an_output_schema_says_that_it_ran(answered):
    is_error, texts = answered("typed", b"", 303, Location="/orders/7")
    assert is_error
    assert all(words in " ".join(texts) for words in ("The tool ran (HTTP 303)", "/orders/7"))
