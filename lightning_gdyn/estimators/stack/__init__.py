"""Stacking: weighting members by their held-out scores, and the fitted model that this gives."""
