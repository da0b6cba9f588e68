"""Builders for files of company rules."""

import json

TITLE = {"x-rule": "missing-title", "description": "Give the tool a title.", "required": ["title"]}
STAGED = {"x-severity": "warning"}


def of_tools(*rules, **keywords):
    return {"properties": {"tools": {"items": {"allOf": list(rules)}}}, **keywords}


def rules_file(folder, schema, name="company.json"):
    (path := folder / name).write_text(schema if isinstance(schema, str) else json.dumps(schema), encoding="utf-8")
    return str(path)
