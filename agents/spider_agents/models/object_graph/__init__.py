"""Python objects as a JSON graph and arrays of bytes, and back, for checkpoints and model files.

`graph` takes objects apart, `restoring` puts them together, and `names` decides which code a file may name.
`attributes` uses them for what a network holds beside its weights, and `module_globals` for what
no file holds. Unlike a pickle, a file cannot choose a function for the loader to call.
"""
