"""Storing Python objects without pickle: `graph` takes them apart, and `restoring` puts them together."""
