"""Positions, records and moves as people type and read them. It works on plain values, not on a `Game`."""
