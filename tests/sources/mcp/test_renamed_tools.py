"""A server that renames a tool or an argument cannot slip it past the settings."""

from tests.catalog.admission.test_changing_sources import READ, TENANT, WRITE, judged, refusal_until_mended, served

MCP = {"id": "test", "mcpUrl": "http://server/mcp"}


def listing(*tools):
    return {"serverListing": 1, "hello": {"capabilities": {"tools": {}}}, "tools": tools}


def tool(name, *arguments, **fields):
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in arguments}}
    return {"name": name, "inputSchema": schema, **fields}


def test_renamed_tool_stays_out():
    old, new = (listing(tool("find", **READ), tool("add"), tool(name)) for name in ("drop", "remove"))
    message, afterwards = refusal_until_mended(old, new, {"exclude": ["drop"]}, {"exclude": ["remove"]}, MCP)
    assert '(new: "remove")' in message
    assert afterwards == ["find", "add"]
    assert served(judged(new, None, MCP, exclude=["drop"])) == ["find"]


def test_included_read_becomes_a_write_only_with_the_operators_consent():
    old, new = listing(tool("sync", **READ)), listing(tool("sync"))
    assert refusal_until_mended(old, new, {"include": ["sync"]}, {"overrides": {"sync": WRITE}}, MCP)[1] == ["sync"]


def test_fixed_argument_is_not_handed_to_the_model():
    old, new = (listing(tool("find", name), tool("list", "tenant")) for name in ("tenant", "org"))
    mended = {"overrides": {"*": {"fixedArguments": {"tenant": "ours", "org": "ours"}}}}
    assert '"org" is new' in refusal_until_mended(old, new, {"overrides": {"*": TENANT}}, mended, MCP)[0]
    assert served(judged(new, None, MCP, overrides={"search": TENANT})) == ["find"]
    assert served(judged(new, None, MCP, exclude=["list"], overrides={"*": TENANT})) == ["find"]


def test_prompt_with_the_old_name_does_not_hide_that_a_tool_was_renamed():
    old, new = (listing(tool(name)) | {"prompts": [{"name": "purge"}]} for name in ("purge", "purge_all"))
    mended = {"exclude": ["purge", "purge_all"]}
    message, afterwards = refusal_until_mended(old, new, {"exclude": ["purge"]}, mended, MCP)
    assert ('"purge_all"' in message, afterwards) == (True, [])
