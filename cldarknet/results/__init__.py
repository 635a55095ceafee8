"""What a model finds in a picture."""
