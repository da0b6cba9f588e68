import pytest

from bundlegate.catalog.admission.rule_table import RULES
from tests.catalog.admission.judging import judge_alone
from tests.cli.check.running import check, findings
from tests.support.needs import EXAMPLES

WARNINGS = [rule for rule in RULES.values() if (rule.example or "").startswith("warnings/")]


@pytest.mark.parametrize("rule", WARNINGS, ids=lambda rule: rule.id)
def test_warning_example_draws_only_its_warning_and_fails_only_when_strict(rule):
    path = EXAMPLES / rule.example
    assert [(finding["rule"], finding["severity"]) for finding in findings(path)] == [(rule.id, "warning")]
    assert check(path).exit_code == 0
    assert check(path, "--strict").exit_code == 1
    assert check(path, "--strict", "--ignore", rule.id).exit_code == 0


def test_table_and_example_files_agree():
    assert {EXAMPLES / rule.example for rule in WARNINGS} == set(EXAMPLES.glob("warnings/*"))
    assert [rule.id for rule in RULES.values() if rule.example and not (EXAMPLES / rule.example).exists()] == []


def test_errors_are_those_of_admission():
    for path in [*EXAMPLES.glob("invalid/*"), *EXAMPLES.glob("valid/*")]:
        refusals = getattr(judge_alone(path.read_bytes(), "insurance-processing", "processing."), "findings", ())
        arguments = path, "--bundle-id", "insurance-processing", "--name-prefix", "processing."
        errors = [(f["rule"], f["pointer"], f["message"]) for f in findings(*arguments) if f["severity"] == "error"]
        assert errors == [(refusal.rule, refusal.pointer, refusal.message) for refusal in refusals]
        assert check(*arguments).exit_code == bool(refusals)


def test_every_rule_is_explained():
    for rule in RULES.values():
        run = check("--explain", rule.id)
        assert run.exit_code == 0
        assert rule.advice in " ".join(run.stdout.split())
