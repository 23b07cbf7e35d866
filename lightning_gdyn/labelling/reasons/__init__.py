"""What raised or lowered a node's score, in the user's terms. Each reason is measured by removing it.

An effect under a twentieth of the node's largest is left out. So is one under both a third of it and 0.2, in log-odds
or in deviations of a quantity.
"""

from lightning_gdyn.labelling.reasons.explainer import TOP_REASONS, Explainer, Explanation

__all__ = ["TOP_REASONS", "Explainer", "Explanation"]
