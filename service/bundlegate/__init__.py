"""An MCP gateway that serves the tools of plain HTTP services from their manifests."""
