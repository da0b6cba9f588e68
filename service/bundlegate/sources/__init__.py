"""Where tools come from. Nothing outside this package knows the kinds of source."""
