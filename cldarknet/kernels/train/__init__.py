"""Gradients, losses and the optimiser."""
