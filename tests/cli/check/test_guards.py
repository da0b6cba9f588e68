"""`check --config`, `--cases` and `diff --config` judge guards before anything is deployed."""

import json

import pytest
from click.testing import CliRunner

from bundlegate.cli.main import main
from tests.cli.check.running import check, clean, findings, taking
from tests.support.manifests import manifest
from tests.support.manual import block

SCHEMA = taking(
    {
        "branch": {"type": "string"},
        "amount": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "holder": {"$ref": "#/$defs/holder"},
        "office": {"type": "string"},
        "office__path": {"type": "string"},
        "free": {"type": "object"},
    },
    required=["branch"],
    **{"$defs": {"holder": {"allOf": [taking({"kind": {"enum": ["a", "b"]}})]}}},
)


def configuration(lab, folder, *guards, tools=None):
    service = lab.service(manifest(*tools or [clean("pay", inputSchema=SCHEMA)]))
    named = [{"name": f"guard-{number}", **guard} for number, guard in enumerate(guards)]
    (file := folder / "config.json").write_text(json.dumps({"bundles": [service.bundle()], "guards": named}))
    return file, service


@pytest.mark.parametrize(
    ("guard", "words"),
    [
        ({"allow": "args.branch == 'a' && args.amount > 0.5 && args.amount != null"}, None),
        ({"allow": "args.holder.kind in ['a'] && args.free.anything.at_all == 1"}, None),
        ({"allow": "!has(args.owner) || args.owner == 'a'"}, None),
        ({"when": "'owner' in args", "allow": "args.owner == 'a'"}, None),
        ({"when": "tool.name == 'other'", "allow": "args.owner == 'a'"}, None),
        ({"allow": "args.owner == 'a'"}, "reads args.owner without has()"),
        ({"when": "args['owner'] == 'a'", "record": ["branch"]}, "reads args.owner without has()"),
        ({"allow": "args.holder.kinds == 'a'"}, "reads args.holder.kinds"),
        ({"allow": "args.branch.code == 'a'"}, "reads args.branch.code"),
        ({"allow": "args.branch != 5"}, "for the type number, but in this tool it has the type string"),
        ({"allow": "!has(args.amount) || args.amount.startsWith('1')"}, "for the type string"),
        ({"allow": "args.branch.all(each, each == 1)"}, "for the type array or object"),
        ({"allow": "args.amount"}, "for the type boolean"),
        ({"set": {"amount": "'x'"}}, "not of its type"),
        ({"allow": "args.office == 'a'"}, 'also takes it as "office__path"'),
        ({"allow": "args.office == 'a' && args.office__path == 'a'"}, None),
        ({"set": {"brunch": "'a'"}}, 'which this tool lacks. Did you mean "branch"?'),
    ],
)
def test_guard_is_checked_against_the_tools_schema(lab, tmp_path, guard, words):
    file, _ = configuration(lab, tmp_path, guard)
    misfits = [each for each in findings("--config", file) if each["rule"] == "guard-misfit"]
    assert [words in each["message"] for each in misfits] == ([True] if words else [])
    assert check("--config", file).exit_code == bool(words)


def test_argument_that_none_of_a_guards_tools_has_is_a_warning(lab, tmp_path):
    file, _ = configuration(lab, tmp_path, {"when": "has(args.brunch)", "record": ["amuont", "holder.kind"]})
    messages = [each["message"] for each in findings("--config", file) if each["rule"] == "rule-matches-nothing"]
    assert [message.partition("has. ")[2] for message in messages] == [
        'Did you mean "amount"?',
        'Did you mean "branch"?',
    ]


def test_cases_get_the_gateways_verdicts_and_nothing_is_called(lab, tmp_path):
    guards = [
        {"set": {"branch": "caller.claims.branch"}},
        {"allow": "args.amount <= 1000000"},
        {"when": "args.amount > 10", "approve": {"by": "caller"}},
    ]
    file, service = configuration(lab, tmp_path, *guards)
    (cases := tmp_path / "cases.yaml").write_bytes(
        b"\xef\xbb\xbf"
        + b"""- {caller: &ann {claims: {branch: a}, scopes: null}, tool: pay, arguments: {amount: 5}, expect: allowed}
- {caller: *ann, tool: pay, arguments: {amount: 11}, expect: awaiting_approval}
- {caller: *ann, tool: pay, arguments: {amount: 1000001}, expect: blocked, guard: guard-1}
- {caller: *ann, tool: pay, arguments: {branch: b}, expect: invalid_arguments}
- {tool: pay, arguments: {amount: 1}, expect: blocked, guard: guard-1}
- {name: typo, tool: pya, expect: blocked}
""".replace(b"\n", b"\r\n")
    )
    failed = [each["message"] for each in findings("--config", file, "--cases", cases) if each["rule"] == "case-failed"]
    assert [message.partition(".")[0] for message in failed] == [
        'Case 5 is blocked, but not under the guard "guard-1"',
        "Case 6 (typo) expects blocked, but the verdict is unknown_tool",
    ]
    result = check("--config", file, "--cases", cases)
    assert (result.exit_code, "4 of 6 cases pass" in result.stdout, service.calls) == (1, True, [])
    cases.write_text("- {tool: pay, expect: maybe}")
    assert "cases[0].expect" in check("--config", file, "--cases", cases).stderr


def test_cases_of_the_manual_pass_under_its_guards(lab, tmp_path):
    texts = {name: {"type": "string"} for name in ("branch", "employeeNo", "contractNo")}
    arguments = taking(texts | {"amount": {"type": "number"}})
    tools = [clean(name, inputSchema=arguments) for name in ("claims_register", "claims_pay")]
    bundle = lab.service(manifest(*tools, bundle_id="claims")).bundle("claims")
    text = block("docs/guides/guards.md", "bundles:").partition("guards:")[2]
    (tmp_path / "config.yaml").write_text(f"bundles: {json.dumps([bundle])}\nguards:{text}", encoding="utf-8")
    (tmp_path / "cases.yaml").write_text(block("docs/guides/guards.md", "cases:"), encoding="utf-8")
    result = check("--config", tmp_path / "config.yaml", "--cases", tmp_path / "cases.yaml", "--strict")
    assert (result.exit_code, "2 of 2 cases pass" in result.stdout) == (0, True), result.output


def test_diff_says_which_tool_a_change_would_close_and_which_guard_it_would_leave(lab, tmp_path):
    tools = [clean("pay", inputSchema=SCHEMA), clean("close")]
    guards = [{"tools": ["pay*"], "allow": "args.branch == 'a'"}, {"tools": ["close"], "allow": False}]
    file, _ = configuration(lab, tmp_path, *guards, tools=tools)
    (old := tmp_path / "old.json").write_text(json.dumps(manifest(*tools)))

    def diff(*new_tools):
        (new := tmp_path / "new.json").write_text(json.dumps(manifest(*new_tools)))
        result = CliRunner().invoke(main, ["diff", str(old), str(new), "--config", str(file), "--format", "json"])
        changes = json.loads(result.stdout)["changes"]
        return result.exit_code, [(each["rule"], each["tool"]) for each in changes if each["rule"].startswith("guard")]

    assert diff(*tools) == (0, [])
    assert diff(*tools, clean("payById")) == (1, [("guard-misfit", "payById")])
    assert diff(tools[0], clean("shut")) == (1, [("guard-unmatched", None)])
