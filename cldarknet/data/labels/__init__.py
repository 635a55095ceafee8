"""From pictures to their labels: finding them, and fitting them to the set."""
