"""The features of piles and legal moves that the structured network reads."""
