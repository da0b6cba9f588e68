"""Has one module for each command. A module imports what it needs only when it runs, so that `--help` is fast."""
