"""This package fits the search's value networks."""
