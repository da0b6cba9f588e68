"""Decides whether a manifest is served. Nothing in this package does I/O."""
