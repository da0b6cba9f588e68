"""Records each call in the audit log, the usage counts and a trace span."""
