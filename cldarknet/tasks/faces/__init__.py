"""Viola-Jones cascades, for faces and whatever else they were trained on."""
