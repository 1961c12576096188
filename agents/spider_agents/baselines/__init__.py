"""The tracks' other baselines. Each uses public names only, so a copy of its file works as your own."""
