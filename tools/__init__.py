"""Scripts for developers. Run them from the repository's root: python -m tools.NAME"""
