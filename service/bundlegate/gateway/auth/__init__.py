"""Identifies the caller, by a static token or by an access token from an OAuth authorization server."""
