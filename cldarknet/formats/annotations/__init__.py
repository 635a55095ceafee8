"""The objects that label files give to pictures, and a reader for each format."""
