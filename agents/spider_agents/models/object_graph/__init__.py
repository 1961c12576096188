"""Python objects as a JSON graph and arrays of bytes, and back, for checkpoints and model files.

Unlike a pickle, such a file cannot choose a function for the loader to call.

- `splitting` takes one object apart, and `graph` does so for all that are reachable.
- `columns` is their shortcut for replay buffers.
- `restoring` puts them together again, with `memory` for the bytes of tensors and arrays.
- `names` decides which classes and functions a file may name.
- `attributes` finds what a network holds beside its weights, and `module_globals` what no file holds.
"""
