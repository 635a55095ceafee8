"""Darknet's own files: cfgs, weights and results."""
