"""One module for each of our own commands, or for a few that belong together."""
