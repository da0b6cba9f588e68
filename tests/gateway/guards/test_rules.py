import json
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests.gateway.guards.claims import PREFIXES, token_of
from tests.support.contract import validator
from tests.support.gateway import ERAS, text_of
from tests.support.manifests import manifest, tool

OWN_BRANCH = {
    "tools": ["*_pay", "*_find"],
    "allow": "args.branch == caller.claims.branch",
    "message": "Own branch only.",
}
WAYS = ["/mcp", "/view", "/found", "batch"]
MEMBERS = st.lists(
    st.sampled_from(['"branch"', '"branch"', '"br\\u0061nch"', '"Branch"']).flatmap(
        lambda key: st.sampled_from(['"seoul"', '"seoul"', '"\\u0073eoul"', '"busan"', '"seoul\\u0000x"', "null"]).map(
            f"{key}:{{}}".format
        )
    ),
    max_size=2,
)
AMOUNTS = st.sampled_from(
    ["5", "1e6", "999999.99", "1000000.0000000000001", "1000001", "1e30", '"7"', '"1e7"', '5,"amount":1e7', "null"]
)


def test_no_call_that_breaks_a_rule_is_ever_sent(claims):
    claims.guard(OWN_BRANCH, {"tools": ["*_pay"], "allow": "args.amount <= 1000000"})
    names, passed = [*(f"{prefix}pay" for prefix in PREFIXES), "svc_transfer"], set()

    @seed(1)
    @settings(max_examples=700, deadline=None, database=None)
    @given(st.sampled_from(names), st.sampled_from(WAYS), st.sampled_from(ERAS), MEMBERS, AMOUNTS)
    def check(name, way, version, members, amount):
        claims.received.clear()
        result = claims.call(name, "{" + ",".join([*members, f'"amount":{amount}']) + "}", way=way, version=version)
        assert len(claims.received) == (not result["isError"])
        for text in claims.received:
            sent = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=list).raw_decode(text)[0]
            assert {value for key, value in sent if key.lower() == "branch"} == {"seoul"}
            assert all(value <= 1_000_000 for key, value in sent if key == "amount")
            passed.update([name, way, version])

    check()
    assert passed == {*names, *WAYS, *ERAS}


def test_refusal_names_the_guard_and_is_audited_and_counted(claims):
    claims.guard(OWN_BRANCH | {"name": "own-branch"}, {"record": ["branch", "absent"]})
    result, line = claims.audited(lambda: claims.call("svc_find", {"branch": "busan", "note": "private"}))
    assert (result["isError"], text_of(result)) == (True, 'The guard "own-branch" refused the call. Own branch only.')
    assert (line["outcome"], line["blockedBy"], line["sent"]) == ("blocked", "own-branch", False)
    assert (line["guards"], line["recorded"]) == (["own-branch", "guard-1"], {"branch": "busan"})
    validator("audit.schema.json").validate(line)
    assert claims.metrics()["guard_calls_total", "allow", "own-branch", "blocked"] == 1
    assert "Calls blocked 1" in claims.page("/guards").partition("own-branch allow")[2]
    assert all(each in claims.page("/tools", name="svc_find") for each in (". own-branch allow", ". guard-1 "))


def test_rule_that_fails_refuses_and_a_when_that_fails_applies(claims):
    claims.guard({"tools": ["svc_pay"], "allow": "caller.claims.branch != 'busan'"})
    assert "caller.claims.branch is missing" in text_of(claims.call("svc_pay", who="cat"))
    claims.guard({"tools": ["svc_pay"], "when": "args.amount > 10", "allow": False})
    assert [claims.call("svc_pay", it)["isError"] for it in ({"amount": 5}, {"amount": 50}, {})] == [False, True, True]


@pytest.mark.parametrize("prefix", PREFIXES)
def test_set_fills_an_argument_that_no_caller_sees_or_gives(claims, prefix):
    name, rule = f"{prefix}pay", {"tools": ["*_pay"], "allow": "args.employeeNo == 'E-1'"}
    claims.guard(rule, {"tools": ["*_pay"], "set": {"employeeNo": "caller.claims.employee_no"}})
    assert claims.listed(name)["inputSchema"]["properties"].keys() == {"branch", "amount", "note", "rows"}
    for arguments in ({}, {"amount": 5}):
        assert not claims.call(name, arguments)["isError"]
        assert claims.last_sent() == arguments | {"employeeNo": "E-1"}
    claims.received.clear()
    for key in ("employeeNo", "employee_no", "EMPLOYEENO"):
        assert "Invalid arguments" in text_of(claims.call(name, {key: "E-9"}))
    assert "does not fit" in text_of(claims.call(name, who="bob"))
    assert "cannot fill" in text_of(claims.call(name, who="cat"))
    assert claims.received == []


def test_rule_that_reads_a_large_argument_still_judges_it(claims):
    claims.guard({"tools": ["svc_pay"], "allow": "args.rows.all(row, row < 5)"})
    assert not claims.call("svc_pay", {"rows": [1] * 5000})["isError"]
    assert claims.call("svc_pay", {"rows": [1] * 5000 + [5]})["isError"]


@pytest.mark.parametrize("server", ["old", "new"])
def test_prompts_and_resources_are_guarded_too(claims, server):
    prompt, host = f"{server}_letter", claims.servers[server]
    claims.guard(
        OWN_BRANCH | {"tools": [prompt]},
        {"tools": [prompt], "set": {"employeeNo": "caller.claims.employee_no"}},
        {"tools": [f"{server}_customer"], "allow": "caller.subject == 'bob' && args.uri.endsWith('customer')"},
    )

    def ask(method, who, **params):
        return claims.gateway.request(method, params, headers=token_of(who)).json()

    assert (
        "Own branch only." in ask("prompts/get", "ann", name=prompt, arguments={"branch": "busan"})["error"]["message"]
    )
    assert "result" in ask("prompts/get", "ann", name=prompt, arguments={"branch": "seoul"})
    assert [each["params"]["arguments"] for each in host.seen("prompts/get")] == [
        {"employeeNo": "E-1", "branch": "seoul"}
    ]
    assert ["result" in ask("resources/read", who, uri=f"{server}://customer") for who in ("ann", "bob")] == [
        False,
        True,
    ]


def test_rules_see_fixed_arguments_and_no_record_holds_a_credential(claims):
    fixed = {"overrides": {"pay": {"fixedArguments": {"branch": "seoul", "note": "glpat-" + "a1B2" * 5}}}}
    fixed["overrides"]["pay"]["fixedArguments"]["rows"] = [{"password": 1234}]
    guards = [{"name": "a", **OWN_BRANCH}, {"name": "b", "record": ["branch", "note", "rows"]}]
    claims.reload(claims.bundles[0], claims.bundles[1] | fixed, claims.bundles[2] | fixed, guards=guards)
    for name in ("rest_pay", "old_pay"):
        result, line = claims.audited(lambda name=name: claims.call(name))
        assert not result["isError"]
        assert line["recorded"] == {"branch": "seoul", "note": "[secret]", "rows": [{"password": "[secret]"}]}
        assert claims.call(name, who="bob")["isError"]


def test_tool_that_its_guard_does_not_fit_is_closed_and_the_log_and_the_console_say_why(claims):
    claims.guard({"tools": ["svc_find"], "allow": "args.branches == 'seoul'"})
    assert claims.listed("svc_find") is None
    assert "does not fit" in claims.send("svc_find", {"branches": "seoul"})["error"]["message"]
    why = 'reads args.branches without has(), and this tool has no such argument. Did you mean "branch"?'
    assert why in claims.gateway.events("guard_misfit")[-1]["message"]
    assert why in claims.attention()["svc", "guard-misfit"]["message"]
    assert why in claims.page("/tools", name="svc_find")
    assert not claims.call("svc_pay")["isError"]


def test_bad_guard_refuses_the_reload_and_the_running_guards_stay(claims):
    claims.guard(OWN_BRANCH)
    errors = claims.refusal(guards=[{"name": "broken", "allow": "args.a =="}])
    assert 'In the guard "broken", guards[0].allow is not a valid expression: at line 1, column 10' in errors
    assert claims.call("svc_pay", {"branch": "busan"})["isError"]


def test_new_guard_applies_although_the_rest_of_the_reload_fails(claims):
    claims.guard()
    claims.refusal(guards=[{"name": "new", **OWN_BRANCH}], rules=["no-such-file.json"])
    assert [claims.call("svc_pay", {"branch": it})["isError"] for it in ("seoul", "busan")] == [False, True]


def test_name_in_another_case_passes_no_rule_where_the_schema_lets_it_through(lab):
    schema = {"type": "object", "properties": {"by": {"type": "string"}}, "additionalProperties": {"type": "object"}}
    service = lab.service(manifest(tool("save", inputSchema=schema), tool("open")))
    guards = [
        {"name": "a", "tools": ["open"], "allow": "!has(args.force) && (!has(args.body) || args.body.owner == 'ann')"},
        {"name": "b", "tools": ["save"], "set": {"by": "'ann'"}},
    ]
    gateway = lab.gateway(service.bundle(), guards=guards)
    for arguments in ({"Force": True}, {"body": {"owner": "ann", "Owner": "bob"}}):
        assert "another case of letters" in text_of(gateway.call("open", arguments))
    assert "filled by the gateway" in text_of(gateway.call("save", {"BY": {}}))
    assert service.calls == []
    assert not gateway.call("open", {"body": {"owner": "ann", "a": 1, "A": 2}})["isError"]


def test_prompt_takes_no_argument_that_a_guard_reads_in_another_case(claims):
    claims.guard(OWN_BRANCH | {"tools": ["new_letter"]})
    params = {"name": "new_letter", "arguments": {"branch": "seoul", "Branch": "busan"}}
    assert "error" in claims.gateway.request("prompts/get", params, headers=token_of("ann")).json()


def test_only_a_gateway_with_guards_loads_their_libraries(lab, claims):
    claims.guard(OWN_BRANCH, {"mask": {"patterns": ["a"]}})
    plain = lab.gateway(claims.bundles[0])
    assert not plain.call("svc_pay")["isError"]
    for library in ("cel_expr_python", "_re2"):
        loaded = [library in Path(f"/proc/{it.process.pid}/maps").read_text() for it in (claims.gateway, plain)]
        assert loaded == [True, False]


def test_form_of_the_console_is_guarded(claims):
    claims.guard(OWN_BRANCH)
    form = {"name": "svc_find", "arguments": '{"branch": "busan"}', "token": "ann" * 12}
    assert "Own branch only." in claims.request("/try", "POST", data=form, headers={"Origin": claims.url}).text
    assert claims.received == []
