"""A run over sources: its options, the files that it writes, and what it prints."""
