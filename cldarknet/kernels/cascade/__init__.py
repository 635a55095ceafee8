"""Searching a picture with a Viola-Jones cascade."""
