"""The subcommands of `bundlegate`, a module each. A module names its command after itself."""
