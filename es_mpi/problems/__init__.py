"""What is optimized: the interface, batches, functions and commands."""
