"""What follows from results over time."""
