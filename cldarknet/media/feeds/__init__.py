"""Sources that are no files: addresses, pipes and bytes."""
