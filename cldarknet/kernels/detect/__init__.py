"""Resizing pictures, decoding boxes and NMS."""
