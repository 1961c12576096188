"""What any long job needs: locks, a CPU clock, progress and stopping. It knows nothing of the game."""
