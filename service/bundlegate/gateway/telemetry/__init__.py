"""What a call leaves behind: its audit line, its counts and its span."""
