"""Which nodes to label next."""
