"""The configuration: reading it, and the rules between its settings."""
