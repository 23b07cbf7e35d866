"""The third stage: sheets and choices become a graph, labels and features. It checks, and guesses nothing."""
