"""From a model's files, or its name, to a Model."""
