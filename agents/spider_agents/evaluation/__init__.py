"""Measuring: playing deals, their results and statistics, the solver's ceiling, and speed."""
