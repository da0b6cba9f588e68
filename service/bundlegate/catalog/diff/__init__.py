"""Finds what a change from one manifest to another means for callers."""
