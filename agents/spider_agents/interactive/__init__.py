"""Games for people: playing in a window, advice, and watching a game again."""
