"""What raised or lowered a node's score, in the user's terms. Each reason is measured by removing it."""

from lightning_gdyn.labelling.reasons.explainer import TOP_REASONS, Explainer, Explanation

__all__ = ["TOP_REASONS", "Explainer", "Explanation"]
