"""Training runs with their algorithms, and fitting the search's value."""
