"""MCP's rules, in both eras, as functions from values to values."""
