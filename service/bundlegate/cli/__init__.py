"""Implements the `bundlegate` command. Each subcommand is a module of commands/ with a function of the same name."""
