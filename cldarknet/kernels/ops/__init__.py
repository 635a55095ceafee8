"""The launches of the other operations."""
