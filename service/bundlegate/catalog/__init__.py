"""Describes what is served: the tools, the policy that applies to them, and what each path offers."""
