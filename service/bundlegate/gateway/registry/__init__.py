"""Keeps the last good list: the refresh, each bundle's state, the Redis copy and the history."""
