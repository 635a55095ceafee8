"""The stand-in for darknet.py."""
