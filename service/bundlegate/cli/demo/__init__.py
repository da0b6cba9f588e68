"""Implements `bundlegate demo`: a gateway in front of a sample REST service, Tool Service and MCP server."""
