"""The console explains guards and what they have done, and shows no secret and no value."""

import pytest

from tests.gateway.admin.operating import Operator
from tests.support.issuer import Issuer, bearer
from tests.support.manifests import manifest, tool
from tests.support.reloading import Reloading

TEXT = {"type": "string"}
INPUT = {"type": "object", "properties": dict.fromkeys(["branch", "apiKey", "channel", "password", "door"], TEXT)}
SECRETS = ["hook-path", "hook-header-value", "written-in-the-file", "open sesame", "from the environment"]


@pytest.fixture(scope="module")
def issuer(module_lab):
    return Issuer(module_lab.service(), "https://mcp.example.com/mcp")


@pytest.fixture(scope="module")
def operator(module_lab, issuer):
    renamed = tool("renamed", inputSchema={"type": "object", "properties": {"brunch": TEXT}})
    service = module_lab.service(manifest(tool("pay", inputSchema=INPUT), renamed, tool("look", inputSchema=INPUT)))
    service.routes["/tools/look"] = {"to": ["ann@example.com", "bob@example.com"], "accountNo": "110-222"}
    hook = {"url": f"{module_lab.service().url}/hook-path", "headers": {"X-Key": "hook-header-value"}}
    pay = {"tools": ["pay"]}
    guards = [
        {"name": "privacy", "mask": {"kinds": ["email"], "fields": ["accountNo"]}},
        {"name": "outgoing", **pay, "hook": hook | {"stage": "after"}},
        {"name": "ask", **pay, "when": 'args.password != "open sesame"', "approve": {"by": "caller"}},
        {"name": "incoming", **pay, "hook": hook},
        {"name": "own-branch", "allow": 'args.branch == "서울"'},
        {"name": "log", **pay, "when": 'args.door == "${DOOR}"', "record": ["branch"]},
        {"name": "fill", **pay, "set": {"apiKey": "'written-in-the-file'", "channel": "'agent'"}},
    ]
    env = {"DOOR": "from the environment"}
    return Operator(module_lab, service.bundle(), guards=guards, env=env, **issuer.settings())


def test_tools_page_has_its_guards_in_the_order_in_which_they_apply(operator):
    page = operator.page("/tools", name="pay")
    for number, guard in enumerate(["fill", "log", "own-branch", "incoming", "ask", "outgoing", "privacy"], 1):
        assert f"{number}. {guard}" in page
    assert 'It allows a call only if args.branch == "서울".' in page
    assert "channel to 'agent'" in page
    assert "masks the kinds email and the fields accountNo" in page


@pytest.mark.parametrize("path", ["/guards", "/tools?name=pay"])
def test_no_secret_of_a_guard_is_shown(operator, path):
    markup = operator.request(path).text
    assert "args.password != " in markup
    assert [secret for secret in SECRETS if secret in markup] == []


def test_closed_tool_names_the_guard_the_reason_and_the_fix(operator):
    page = operator.page("/tools", name="renamed")
    assert "own-branch allow does not fit" in page
    assert "reads args.branch without has(), and this tool has no such argument" in page
    assert "Correct the guard" in page
    assert "own-branch allow does not fit" not in operator.page("/tools", name="pay")


def test_the_last_blocked_and_masked_calls_are_listed_without_their_values(operator, issuer):
    headers = bearer(issuer.token(sub="kim"))
    operator.gateway.call("look", {"branch": "서울"}, headers=headers | {"X-Request-Id": "was-masked"})
    for number in range(51):
        operator.gateway.call("look", {"branch": "부산"}, headers=headers | {"X-Request-Id": f"blocked-{number:02}"})
    blocked, _, masked = operator.page("/guards").partition("Blocked calls")[2].partition("Masked calls")
    assert "Guard own-branch Caller kim Request blocked-50" in blocked
    assert (blocked.count("Request blocked-"), "blocked-00" in blocked) == (50, False)
    for page in (masked, operator.page("/tools", name="look")):
        assert all(words in page for words in ("email × 2", "field × 1", "Caller kim Request was-masked"))
    assert not any(value in blocked + masked for value in ("부산", "example.com", "110-222"))


def test_a_variable_is_shown_by_its_name_wherever_it_stands_and_after_a_reload(lab):
    env = {"PIN": "qx7z", "LIMIT": "918273", "RULE": "args.door != 'zq9w'", "WORD": "kv5j", "OTHER": "production"}
    bundle = lab.service(manifest(tool("pay", inputSchema=INPUT))).bundle()
    guards = [
        {"name": "short", "allow": 'args.door == "${PIN}" && args.branch != "production"'},
        {"name": "number", "when": "size(args.door) < ${LIMIT}", "set": {"channel": "'a-${PIN}'"}},
        {"name": "pattern", "mask": {"patterns": ["${WORD}[0-9]+"]}},
    ]
    operator = Reloading(lab, bundle, guards=guards, env=env)
    operator.reload(bundle, guards=[*guards, {"name": "whole", "allow": "${RULE}"}])
    for page in (operator.page("/guards"), operator.page("/tools", name="pay")):
        assert [value for value in ("qx7z", "918273", "zq9w", "kv5j") if value in page] == []
        assert 'args.door == "${PIN}" && args.branch != "production"' in page
        assert all(text in page for text in ("< ${LIMIT}", "'a-${PIN}'", "${WORD}[0-9]+", "only if ${RULE}"))


@pytest.mark.parametrize("action", [{"set": {"apiKey": "${KEY}"}}, {"mask": {"patterns": ["a", "(${KEY}"]}}])
def test_a_refused_edit_does_not_quote_a_variable(lab, action):
    bundle = lab.service(manifest(tool("pay", inputSchema=INPUT))).bundle()
    operator = Reloading(lab, bundle, env={"KEY": "qx7z-kv5j"})
    error = operator.refusal(bundle, guards=[{"name": "faulty", **action}])
    for text in (error, operator.page("/changes"), operator.request("/status").text, operator.gateway.output):
        assert [part for part in ("qx7z", "kv5j") if part in text] == []
        assert "reads the environment variable KEY" in text
