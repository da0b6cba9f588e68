"""Fetches each bundle's list of tools, and keeps the last good one in service when an update fails."""
