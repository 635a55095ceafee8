"""Scoring a model on labelled pictures."""
