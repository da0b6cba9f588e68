"""Generates the GitLab bundle's manifest, the schemas of its argument models, and its table of tools."""

import json
from pathlib import Path


def merged_manifest(folder: Path) -> dict:
    """Merges the subjects' files into one manifest. Each tool's `_meta.subject` names the module that serves it."""
    tools = [
        {**tool, "_meta": {**tool["_meta"], "subject": path.stem}}
        for path in sorted(folder.glob("*.json"))
        for tool in json.loads(path.read_bytes())["tools"]
    ]
    return {"bundleId": "gitlab", "tools": [each for tool in tools for each in _with_variants(tool)]}


def _with_variants(tool: dict) -> list[dict]:
    """Makes an unlisted tool of each variant. An alias would not do, as a service is not told which was called."""
    meta = {key: value for key, value in tool["_meta"].items() if key != "variants"}
    tools = [{**tool, "_meta": meta}]
    for name, variant in tool["_meta"].get("variants", {}).items():
        schema = {**tool["inputSchema"], "required": tool["inputSchema"]["required"] + variant.get("requires", [])}
        own = {"listed": False, "variant": {"of": tool["name"], "implies": variant.get("implies", {})}}
        description = f"Another name of {tool['name']}. {tool['description']}"
        tools.append({**tool, "name": name, "description": description, "inputSchema": schema, "_meta": meta | own})
    return tools


def argument_schemas(manifest: dict) -> dict[str, dict]:
    """Returns a schema for each subject, with a definition for each tool: get_project becomes GetProject."""
    subjects: dict[str, dict] = {}
    for tool in manifest["tools"]:
        if "variant" in tool["_meta"]:
            continue
        subject = tool["_meta"]["subject"]
        schema = subjects.setdefault(subject, {"title": f"{subject} arguments", "type": "object", "$defs": {}})
        schema["$defs"][tool["name"].title().replace("_", "")] = tool["inputSchema"]
    return subjects


def tools_page(manifest: dict) -> str:
    lines = [
        "# GitLab tools",
        "",
        "These are the tools of [the GitLab service](../guides/gitlab.md).",
    ]
    subject = None
    for tool in manifest["tools"]:
        meta = tool["_meta"]
        if meta["subject"] != subject:
            subject = meta["subject"]
            heading = subject.replace("_", " ").capitalize()
            lines += ["", f"## {heading}", "", "| Tool | Access | Needs | What it does |", "|---|---|---|---|"]
        notes = [f"also `{alias}`" for alias in meta.get("aliases", ())] + ["unlisted"] * (meta.get("listed") is False)
        name = f"`{tool['name']}`" + (f" ({', '.join(notes)})" if notes else "")
        access = "read" if tool["annotations"]["readOnlyHint"] else "write"
        summary = tool["description"].partition(". ")[0].removesuffix(".").replace("|", "\\|")
        lines.append(f"| {name} | {access} | {meta['tier']} | {summary}. |")
    return "\n".join(lines)
