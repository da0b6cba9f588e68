"""What is served: tools, the policy that applies to them, and what each path offers."""
