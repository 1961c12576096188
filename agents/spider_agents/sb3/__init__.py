"""Stable-Baselines3's `VecEnv`, and our networks as its policy."""
