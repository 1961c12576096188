"""Fitting the value networks of the search."""
