"""Who a caller is: static tokens, and access tokens from an OAuth authorization server."""
