"""Implements `bundlegate check`, which reports admission's errors together with warnings about a source."""
