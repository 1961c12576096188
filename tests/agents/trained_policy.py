"""This is the Light policy that version 0.2.0 shipped, for tests that need a good player on "features"."""

from pathlib import Path

ON_FEATURES = Path(__file__).parents[1] / "samples/light-2c4d677.safetensors"
