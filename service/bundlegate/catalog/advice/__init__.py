"""What is wrong with a manifest that is served all the same. Nothing in this package does I/O."""
