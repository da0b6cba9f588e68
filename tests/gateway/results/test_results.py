"""`select`, `resultBytes` and `read_result`, through a running gateway."""

import json

import pytest

from tests.support.contract import validator
from tests.support.gateway import ERAS, text_of
from tests.support.issuer import Issuer, bearer
from tests.support.manifests import manifest, tool
from tests.support.service import Answer

ROWS = [{"number": n, "title": f"결제 오류 {n}", "mail": f"user{n}@example.com"} for n in range(500)]
CSV = "".join(f"{n},결제 오류 {n}\r\n" for n in range(60_000))
READ = {"annotations": {"readOnlyHint": True}}
SEARCH = {"views": [{"path": "/search", "search": True}]}


@pytest.fixture
def service(lab):
    schema = {"type": "object", "required": ["rows"], "properties": {"rows": {"type": "array", "minItems": 500}}}
    service = lab.service(manifest(tool("rows", **READ, outputSchema=schema), tool("csv", **READ), tool("write")))
    service.routes = {"/tools/rows": {"total": 500, "rows": ROWS}, "/tools/csv": Answer(CSV, 200, "text/csv")}
    return service


def parts(result):
    """The body, and what the result says is missing."""
    validator("shortened.schema.json").validate(note := json.loads(result["content"][-1]["text"]))
    return result["content"][0]["text"], note["shortened"]


def pages(gateway, first, **options):
    body, note = parts(first)
    yield body
    while "nextOffset" in note:
        result = gateway.call("read_result", {"resultId": note["resultId"], "offset": note["nextOffset"]}, **options)
        body, note = parts(result)
        yield body


def selected(gateway, name, expression, **arguments):
    return gateway.call(
        "call_tool", {"name": name, "arguments": arguments, "select": expression}, url=f"{gateway.origin}/search"
    )


@pytest.mark.parametrize("version", ERAS)
def test_long_json_is_read_in_valid_pages_with_one_call_and_breaks_no_listed_schema(lab, service, version):
    gateway = lab.gateway(service.bundle(), resultBytes=8000)
    assert [each for each in gateway.result("tools/list", version=version)["tools"] if "outputSchema" in each] == []
    first = gateway.call("rows", version=version)
    assert (len(text_of(first).encode()) <= 8000, "structuredContent" in first) == (True, False)
    read = [json.loads(page) for page in pages(gateway, first, version=version)]
    assert ([row for page in read for row in page["rows"]], {page["total"] for page in read}) == (ROWS, {500})
    assert len(service.calls) == 1


def test_view_has_its_own_limit_and_a_csv_is_cut_at_lines(lab, service):
    gateway = lab.gateway(service.bundle(), views=[{"path": "/short", "resultBytes": 200_000}])
    url = f"{gateway.origin}/short"
    assert ("read_result" in gateway.names(), "read_result" in gateway.names(url=url)) == (False, True)
    assert text_of(gateway.call("csv")) == CSV
    read = list(pages(gateway, gateway.call("csv", url=url), url=url))
    assert ("".join(read), all(page.endswith("\r\n") for page in read)) == (CSV, True)


def test_result_is_its_callers_alone_on_any_replica(lab, service):
    issuer = Issuer(lab.service())
    shared = issuer.settings() | {"resultBytes": 8000, "redisUrl": lab.redis().url, "state": {"key": "k" * 32}}
    first, second = (lab.gateway(service.bundle(), **shared) for _ in range(2))
    ann = bearer(issuer.token(sub="ann", scope="all"))
    wanted = {"resultId": parts(first.call("rows", headers=ann))[1]["resultId"], "select": "length(rows)"}
    assert text_of(second.call("read_result", wanted, headers=ann)) == "500"
    others = [bearer(issuer.token(sub="bob", scope="all")), bearer(issuer.token(sub="ann"))]
    refusals = [second.call("read_result", wanted, headers=headers) for headers in others]
    assert refusals == [second.call("read_result", {"resultId": "invented"}, headers=ann)] * 2


def test_callers_new_result_takes_the_place_of_its_oldest(lab, service):
    gateway = lab.gateway(service.bundle(), resultBytes=8000)
    ids = [parts(gateway.call("csv"))[1]["resultId"] for _ in range(17)]
    assert [gateway.call("read_result", {"resultId": each})["isError"] for each in ids[:2]] == [True, False]


def test_result_that_cannot_be_kept_still_gives_its_first_part(lab, service):
    gateway = lab.gateway(
        service.bundle(), resultBytes=8000, redisUrl=(redis := lab.redis()).url, state={"key": "k" * 32}
    )
    redis.stop()
    body, note = parts(gateway.call("rows"))
    assert (json.loads(body)["rows"][0], "resultId" in note, "could not be kept" in note["hint"]) == (
        ROWS[0],
        False,
        True,
    )


def test_select_sees_only_what_the_masks_leave(lab, service):
    gateway = lab.gateway(
        service.bundle(), **SEARCH, resultBytes=8000, guards=[{"name": "mail", "mask": {"kinds": ["email"]}}]
    )
    probe = "[length(rows[?starts_with(mail, 'user1')]), reverse(rows[0].mail)]"
    expected = [0, "[masked:email]"[::-1]]
    assert json.loads(text_of(selected(gateway, "rows", probe))) == expected
    result_id = parts(gateway.call("rows"))[1]["resultId"]
    assert json.loads(text_of(gateway.call("read_result", {"resultId": result_id, "select": probe}))) == expected


def test_bad_expression_is_refused_before_the_call_and_a_costly_one_is_stopped(lab, service):
    gateway = lab.gateway(service.bundle(), **SEARCH, limits={"maxWorkerMillis": 500})
    assert "not valid JMESPath" in text_of(selected(gateway, "write", "rows["))
    assert service.calls == []
    assert "limits.max" in text_of(selected(gateway, "rows", "|".join(["[@,@]"] * 60)))
    assert text_of(selected(gateway, "rows", "rows[7].title")) == '"결제 오류 7"'


def test_expression_that_misses_tells_a_read_its_shape_and_loses_nothing_of_a_write(lab, service):
    gateway = lab.gateway(service.bundle(), **SEARCH)
    assert 'members "total, rows"' in text_of(selected(gateway, "rows", "items"))
    assert "finds nothing" in text_of(selected(gateway, "rows", "rows[:2].{n: numbr}"))
    for expression in ("ident", "{id: ident}", "sum(id)"):
        result = selected(gateway, "write", expression, id="made-7")
        assert (result["isError"], json.loads(result["content"][0]["text"])) == (False, {"id": "made-7"})
    assert text_of(selected(gateway, "csv", "rows")).startswith(CSV)


def test_result_is_not_read_under_other_claims_or_other_guards(lab, service, tmp_path):
    issuer = Issuer(lab.service())
    shared = issuer.settings() | {"resultBytes": 8000, "state": {"key": "k" * 32, "file": str(tmp_path / "state.db")}}
    mask = {"name": "mail", "mask": {"kinds": ["email"]}}
    first = lab.gateway(service.bundle(), **shared, guards=[mask | {"when": "caller.claims.azp != 'hr'"}])
    hr, renewed, bot = (bearer(issuer.token(azp=azp, jti=str(n))) for n, azp in enumerate(["hr", "hr", "bot"]))
    wanted = {"resultId": parts(first.call("rows", headers=hr))[1]["resultId"], "select": "rows[400].mail"}
    assert text_of(first.call("read_result", wanted, headers=renewed)) == '"user400@example.com"'
    assert "No result on this path has this" in text_of(first.call("read_result", wanted, headers=bot))
    second = lab.gateway(service.bundle(), **shared, guards=[mask])
    assert "No result on this path has this" in text_of(second.call("read_result", wanted, headers=hr))


def test_long_error_is_kept_without_the_credential_that_it_quotes(lab, service):
    error = {
        "isError": True,
        "content": [{"type": "text", "text": "No."}],
        "structuredContent": {"rows": ROWS, "got": "Zx81kQp0Lm37TyAa"},
    }
    service.routes["/tools/write"] = Answer(error, 200, "application/vnd.bundlegate.result+json")
    gateway = lab.gateway(service.bundle(headers={"X-Thing": "Zx81kQp0Lm37TyAa"}), resultBytes=8000)
    wanted = {"resultId": parts(gateway.call("write"))[1]["resultId"], "select": "got"}
    assert text_of(gateway.call("read_result", wanted)) == '"[secret]"'


@pytest.mark.parametrize("short", [{}, {"total": 1000}])
def test_object_with_several_long_members_begins_with_the_first_of_them(lab, service, short):
    service.routes["/tools/csv"] = short | {"open": ROWS, "closed": ROWS[::-1]}
    gateway = lab.gateway(service.bundle(), resultBytes=8000)
    body, note = parts(first := gateway.call("csv"))
    count = len(json.loads(body)["open"])
    assert (json.loads(body), count > 50) == (short | {"open": ROWS[:count]}, True)
    assert (len(text_of(first).encode()) <= 8000, note["shown"]) == (True, len(short))
    assert note["hint"].endswith(f'select: open\nThe members are "{", ".join([*short, "open", "closed"])}".')
    assert json.loads(list(pages(gateway, first))[1])["closed"][0] == ROWS[-1]
