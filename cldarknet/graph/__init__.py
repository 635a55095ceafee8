"""What to compute, as plain data, and the passes that rewrite it."""
