"""The error that ends a start, which any part that a setting configures may raise."""


class ConfigError(Exception):
    """The configuration cannot be used. Each line of the message names a key."""
