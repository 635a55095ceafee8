"""An evaluation in words, charts and pictures."""
