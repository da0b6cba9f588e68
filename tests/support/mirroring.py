"""The headers in which a client of 2026-07-28 repeats parts of its request."""

import base64
import json
import re


def member(value, key):
    return value.get(key) if isinstance(value, dict) else None


def param_headers(schema, value):
    name = member(schema, "x-mcp-header")
    headers = encoded({f"Mcp-Param-{name}": value}) if name else {}
    for key, child in (member(schema, "properties") or {}).items():
        headers |= param_headers(child, member(value, key))
    return headers


def encoded(values):
    """Without those that no header can carry."""
    return {name: _encoded(value) for name, value in values.items() if isinstance(value, str | int | float)}


def _encoded(value):
    if not isinstance(value, str):
        return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)
    if re.fullmatch(r"[!-~]+", value) and not value.startswith("=?base64?"):
        return value
    return f"=?base64?{base64.b64encode(value.encode()).decode()}?="
