"""Evaluation: playing deals, the results and their statistics, and the solver's upper bound."""
