"""The wide value network, which rates the exits that the small one finds."""
