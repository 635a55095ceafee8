"""Detecting and classifying, as users call them."""
