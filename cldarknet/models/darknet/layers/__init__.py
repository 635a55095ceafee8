"""One class for each kind of cfg section: its options, shape, weights and operations."""
