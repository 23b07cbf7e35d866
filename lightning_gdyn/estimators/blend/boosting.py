"""The member that boosts trees on the descriptors, with LightGBM."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.estimators.blend.descriptors import describe, source
from lightning_gdyn.estimators.blend.member import UNFITTED, Member, best_steps
from lightning_gdyn.estimators.blend.scope import Scope
from lightning_gdyn.estimators.blend.stacking import losses, prior_outputs
from lightning_gdyn.estimators.blend.study import Study

if TYPE_CHECKING:
    from lightgbm import Booster

# The held-out loss is measured after each so many rounds, and boosting stops when so many measures bring no gain.
STRIDE, PATIENCE = 5, 3
PREDICTED_ROWS = 1 << 16


@dataclass
class Boosting(Member):
    """Gradient boosting with random thresholds. Four folds are boosted side by side, and their trees are averaged.

    In each fold, the descriptors that read labels are computed without that fold's. A round costs O(m · d · w).

    Attributes:
        blocks: The descriptors.
        rounds: The most rounds to try, and after validation the number chosen.
        learning_rate: What each tree is multiplied by.
        leaves: The most leaves of a tree.
        most_rows: The most labels that are fitted.
        most_bags: How many of the folds' models are kept for prediction.
        bags: LightGBM's text of each kept model. Labels and quantities take one model for each column.
        start: The outputs before any tree: [w].
        gains: How much of the trees' gain each source of columns brought.
    """

    blocks: list[str] = field(default_factory=list)
    rounds: int = 300
    learning_rate: float = 0.15
    leaves: int = 12
    most_rows: int = 1 << 16
    most_bags: int = 4
    bags: list[list[str]] = field(default_factory=list)
    start: Tensor = UNFITTED
    gains: dict[str, float] = field(default_factory=dict)

    @property
    def family(self) -> str:
        return "Trees"

    @property
    def sources(self) -> dict[str, float]:
        return self.gains

    @property
    def step(self) -> int:
        return self.rounds

    def gives_logits(self, link: str) -> bool:
        return True

    def validate(self, study: Study) -> Iterator[tuple[Member, Tensor]]:
        masks, start = study.folds(4), prior_outputs(study.coding.link, study.encoded)
        bags, unseen = [], []
        for mask in masks:
            features = describe(study.hiding(mask), self.blocks, study.nodes).cpu().numpy()
            bags.append(self._boosters(study, features, np.flatnonzero(~mask), start))
            unseen.append(features[mask])
        outputs, history, gains = [start.expand(len(part), -1) for part in unseen], [], []
        for done in range(0, self.rounds, STRIDE):
            for fold, (bag, features) in enumerate(zip(bags, unseen, strict=True)):
                outputs[fold] = outputs[fold] + study.placement.tensor(_grown(bag, features, STRIDE))
            history.append(list(outputs))
            parts = zip(outputs, masks, strict=True)
            gains.append([-float(losses(study.coding.link, part, study.encoded[mask])[0]) for part, mask in parts])
            if done // STRIDE - np.sum(gains, 1).argmax() >= PATIENCE:
                break
        chosen, for_folds = best_steps(np.array(gains))
        tuned = replace(self, rounds=min(self.rounds, (chosen + 1) * STRIDE), start=start)._keeping(study, bags)
        yield tuned, study.gathered(masks, [history[step][fold] for fold, step in enumerate(for_folds)])

    def fit(self, study: Study) -> Self:
        if study.separable and not study.refitting:
            return self  # Its folds have seen every one of these labels.
        start = prior_outputs(study.coding.link, study.encoded)
        features = describe(study.scope, self.blocks, study.nodes).cpu().numpy()
        bag = self._boosters(study, features, np.arange(len(study)), start)
        _grown(bag, features[:1], self.rounds)
        return replace(self, start=start)._keeping(study, [bag])

    def scores(self, scope: Scope, rows: slice = slice(None)) -> Tensor:
        first, stop, _ = rows.indices(scope.size)
        parts = []
        for begin in range(first, stop, PREDICTED_ROWS):
            features = describe(scope, self.blocks, slice(begin, min(begin + PREDICTED_ROWS, stop))).cpu().numpy()
            parts.append(np.mean([_outputs(bag, features) for bag in self._loaded], 0, np.float32))
        return scope.placement.tensor(np.concatenate(parts)) + self.start

    @cached_property
    def _loaded(self) -> list[list["Booster"]]:
        from lightgbm import Booster

        return [[Booster(model_str=text) for text in bag] for bag in self.bags]

    def _boosters(self, study: Study, features: np.ndarray, rows: np.ndarray, start: Tensor) -> list["Booster"]:
        """Boosters without a tree yet, for the labels at `rows`."""
        import lightgbm

        link, rows = study.coding.link, rows[: self.most_rows]
        settings: dict[str, Any] = {
            "objective": {"softmax": "multiclass", "sigmoid": "cross_entropy", "identity": "l2"}[link],
            "num_class": study.width if link == "softmax" else 1,
            "learning_rate": self.learning_rate,
            "num_leaves": self.leaves,
            "min_data_in_leaf": int(np.clip(len(rows) // 10, 1, 8)),
            "min_data_in_bin": 1,
            "feature_fraction": 0.5,
            "extra_trees": True,
            "lambda_l2": 3,
            "max_bin": 31,
            "feature_pre_filter": False,
            "enable_bundle": False,
            "force_col_wise": True,
            "deterministic": True,
            "seed": (study.scope.seed + int(rows.sum())) % (1 << 31),
            "num_threads": torch.get_num_threads(),
            "verbosity": -1,
        }
        # Rounding keeps sums that differ only by their order in one bin.
        table, targets, first = features[rows].round(3), study.encoded[rows].cpu().numpy(), start.cpu().numpy()
        if link == "softmax":
            data = [
                lightgbm.Dataset(table, targets.argmax(1), init_score=np.tile(first, (len(rows), 1)), params=settings)
            ]
        else:
            data = [
                lightgbm.Dataset(
                    table,
                    np.nan_to_num(y),
                    weight=np.isfinite(y) + 1e-9,
                    init_score=np.full(len(y), base),
                    params=settings,
                )
                for y, base in zip(targets.T, first, strict=True)
            ]
        return [lightgbm.Booster(settings, each) for each in data]

    def _keeping(self, study: Study, bags: list[list["Booster"]]) -> Self:
        bags = bags[: self.most_bags]
        gains = np.sum([each.feature_importance("gain", self.rounds) for bag in bags for each in bag], 0) + 1e-12
        widths = [describe(study.scope, [name], slice(1)).shape[1] for name in self.blocks]
        origins = np.repeat([source(name) for name in self.blocks], widths)
        shares = {str(origin): float(gains[origins == origin].sum() / gains.sum()) for origin in np.unique(origins)}
        texts = [[booster.model_to_string(self.rounds) for booster in bag] for bag in bags]
        return replace(self, bags=texts, gains=shares)


def _grown(bag: list["Booster"], features: np.ndarray, rounds: int) -> np.ndarray:
    """Boost for more `rounds`, and return what the new trees add to the outputs for `features`."""
    parts = []
    for booster in bag:
        before = booster.current_iteration()
        for _ in range(rounds):
            booster.update()
        parts.append(_outputs([booster], features, before) * (booster.current_iteration() > before))
    return np.hstack(parts)


def _outputs(bag: list["Booster"], features: np.ndarray, first_round: int = 0) -> np.ndarray:
    features, threads = features.round(3), torch.get_num_threads()
    parts = (each.predict(features, first_round, raw_score=True, num_threads=threads) for each in bag)
    return np.hstack([np.reshape(part, (len(features), -1)) for part in parts])
