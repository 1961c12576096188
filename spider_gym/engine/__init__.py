"""The rules as Numba kernels on one game's state. `spider_gym.reference` has the same, to be read."""
