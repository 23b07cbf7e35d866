"""Labelling a user's own graph: `label`, `explain`, the saved model, its assessment and its report."""
