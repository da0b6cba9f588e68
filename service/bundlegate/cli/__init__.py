"""The `bundlegate` command. A subcommand is a module that names its function after itself."""
