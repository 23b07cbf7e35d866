"""What a Gaussian process still does not know, and which label would tell it most."""

import torch
from torch import Tensor


class Posterior:
    """The function f = Φ · w under the prior w ~ N(0, I), as its values are seen with noise.

    For the seen rows A of Φ and the noise σ², the covariance of w is C = (I + Aᵀ · A / σ²)⁻¹, and that of f is
    K = Φ · C · Φᵀ. K does not depend on the values, so a whole batch can be chosen before any of them is known.

    Args:
        seen: A, [m, r].
        values: Y, [k, c], for the first k rows. The values of the others are yet to come.
        noise: σ².

    Attributes:
        covariance: C, [r, r].
        weights: The mean of w after the k values, [r, c].
    """

    def __init__(self, seen: Tensor, values: Tensor, noise: float) -> None:
        self.noise, weighted, known = noise, seen.T / noise, len(values)
        prior = torch.eye(seen.shape[1], dtype=seen.dtype, device=seen.device)
        self.covariance = torch.linalg.inv(prior + weighted @ seen)
        self.weights = torch.linalg.solve(prior + weighted[:, :known] @ seen[:known], weighted[:, :known] @ values)

    def most_informative(self, count: int, features: Tensor, importance: Tensor) -> Tensor:
        """The `count` points that in turn lower Σⱼ uⱼ · Kⱼⱼ most (V-optimality; Ji and Han 2012).

        A value at i lowers it by Σⱼ uⱼ · Kⱼᵢ² / (Kᵢᵢ + σ²), and changes K by rank one. It costs O(n · r²), and then
        O(n · r) a point.

        Args:
            count: How many.
            features: Φ at the points that may be chosen, [n, r].
            importance: u, [n].
        """
        covariance, chosen = self.covariance.clone(), features.new_empty(count, dtype=torch.long)
        moments, spread = features.T @ (importance[:, None] * features), features @ covariance
        gains, variances = (spread @ moments * spread).sum(1), (spread * features).sum(1)
        for step in range(count):
            lost = self._take_best(gains / (variances + self.noise), chosen[: step + 1], features, covariance)
            column, cross = (features @ torch.stack([lost, covariance @ (moments @ lost)], 1)).T
            gains += column * (column * (lost @ moments @ lost) - 2 * cross)
            variances -= column.square()
            covariance -= lost.outer(lost)
        return chosen

    def most_promising(self, count: int, features: Tensor, optimism: float) -> Tensor:
        """The `count` points with the greatest fᵢ + `optimism` · √Kᵢᵢ, as each in turn lowers K (GP-BUCB).

        fᵢ is the mean in the first column. The other arguments and the cost are those of `most_informative`.
        """
        covariance, chosen = self.covariance.clone(), features.new_empty(count, dtype=torch.long)
        means, variances = features @ self.weights[:, 0], (features @ covariance * features).sum(1)
        for step in range(count):
            bounds = means + optimism * variances.clamp(min=0).sqrt()
            lost = self._take_best(bounds, chosen[: step + 1], features, covariance)
            variances -= (features @ lost).square()
            covariance -= lost.outer(lost)
        return chosen

    def _take_best(self, scores: Tensor, chosen: Tensor, features: Tensor, covariance: Tensor) -> Tensor:
        """Put the best new point last in `chosen`. Its value will turn C into C − v · vᵀ; this gives v, [r]."""
        chosen[-1] = scores.index_fill_(0, chosen[:-1], -torch.inf).argmax()
        row = features[chosen[-1:]][0]
        direction = covariance @ row
        return direction / (direction @ row + self.noise).sqrt()
