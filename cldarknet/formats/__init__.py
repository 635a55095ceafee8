"""Readers and writers of files. Nothing here knows a device."""
