"""No test may fail because the machine is slow. This limit only keeps a broken one from hanging for ever."""

PATIENCE = 3600  # seconds
