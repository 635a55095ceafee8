"""Timing, tuning, and checking a device."""
