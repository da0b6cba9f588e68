"""Builders for small manifests."""


def tool(name="echo", *, meta=None, **fields):
    base = {"name": name, "description": f"The tool {name}.", "inputSchema": {"type": "object"}}
    return {**base, "_meta": {"version": "1.0.0", **(meta or {})}, **fields}


def manifest(*tools, bundle_id="test", **fields):
    return {"bundleId": bundle_id, "tools": list(tools), **fields}
