"""The large value network evaluates the most promising chance nodes that the small one finds."""
