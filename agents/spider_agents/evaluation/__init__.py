"""Measuring: playing deals, their results and statistics, and the solver's ceiling."""
