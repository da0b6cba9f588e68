"""What the step from one manifest to another does to callers."""
