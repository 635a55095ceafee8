"""Labelled data sets: finding, checking and splitting them."""
