"""These kernels analyse all the cards of a position, for the move features of "cards" and for the search."""
