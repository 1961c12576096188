"""The rules as Numba kernels on one game's state. `spider_gym.reference` has them in plain Python."""
