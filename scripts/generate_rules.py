"""Writes docs/rules.md from the table of rules."""

from bundlegate.catalog.admission.rule_table import MEANINGS, RULES

_INTRODUCTION = """\
<!-- Written by scripts/generate from service/bundlegate/catalog/admission/rule_table.py. -->

# Rules

Every finding of [`bundlegate check`](check.md), of the gateway's log and of its status names one of these rules,
one that the contract [stages](changing-the-contract.md#staging-a-rule), or one of
[your company's](check.md#company-rules). `bundlegate check --explain RULE` prints the same text."""


def reference_page() -> str:
    blocks = [_INTRODUCTION]
    for severity, meaning in MEANINGS.items():
        blocks += [f"## {severity.capitalize()}s", meaning]
        for rule in (rule for rule in RULES.values() if rule.severity == severity):
            blocks += [f"### {rule.id}", f"{rule.summary} {rule.advice}"]
            if rule.example:
                blocks.append(f"Example: [{rule.example}](../contract/examples/{rule.example})")
    return "\n\n".join(blocks) + "\n"
