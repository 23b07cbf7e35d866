"""Processes, memory, caches, messages and output files: what a run needs that knows nothing of graphs."""
