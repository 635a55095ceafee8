"""What every other package needs: errors, limits, files and threads."""
