"""The loop from sources, through a predictor, to sinks."""
