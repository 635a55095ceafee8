"""Darknet's files: cfg, weights and names. Nothing here knows a device."""
