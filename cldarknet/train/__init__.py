"""The training run and its files."""
