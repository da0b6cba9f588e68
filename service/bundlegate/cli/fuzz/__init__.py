"""Implements `bundlegate fuzz`, which calls tools with valid arguments and reports the smallest that fail."""
