"""Another MCP server, over HTTP or stdio: its lists, and a session for each caller."""
