"""The public listener: its routes, and MCP's Streamable HTTP transport."""
