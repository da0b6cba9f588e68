"""HTTP in and out, TLS and event streams. Nothing here knows MCP or tools."""
