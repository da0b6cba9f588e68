"""The rules that `--explain` and `--ignore` can name: the table's, the contract's and a company's."""

from collections.abc import Iterable

from bundlegate.catalog.admission.rule_files import CONTRACT, NamedRule, RuleFile, contract_rules
from bundlegate.catalog.admission.rule_table import RULES, Rule
from bundlegate.cli.check.escaping import inert


def known_rules(files: Iterable[RuleFile]) -> list[Rule]:
    """An id occurs twice where a part of its rule is staged."""
    contract = contract_rules()
    of_contract = [
        rule
        for rule in contract.named
        if rule.severity == "warning" or (rule.id not in RULES and rule.id != contract.default.id)
    ]
    return [*RULES.values(), *map(_row, [*of_contract, *(rule for file in files for rule in file.named)])]


def _row(rule: NamedRule) -> Rule:
    state = "staged" if rule.severity == "warning" else "enforced"
    advice = f"It is {state} by {inert(rule.file)}."
    if rule.severity == "warning":
        advice += " Once x-severity is removed there, it is an error."
    elif rule.file != CONTRACT:
        advice += " Of an OpenAPI document or an MCP server, only a tool that breaks it is left out."
    return Rule(rule.id, rule.severity, inert(" ".join(rule.description.split())), advice, None)
