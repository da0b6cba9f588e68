"""Lists the rules that `--explain` and `--ignore` accept: the built-in ones, the contract's and a company's."""

from collections.abc import Iterable

from bundlegate.catalog.admission.rule_files import CONTRACT, NamedRule, RuleFile, contract_rules
from bundlegate.catalog.admission.rule_table import RULES, Rule
from bundlegate.cli.printing import inert


def known_rules(files: Iterable[RuleFile]) -> list[Rule]:
    """Returns all rules. An id occurs twice if one part of its rule is enforced and another is staged."""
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
