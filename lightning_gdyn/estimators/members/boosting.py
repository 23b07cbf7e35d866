"""The member that boosts trees on descriptors, with LightGBM."""

import zlib
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.folds import FOLDS
from lightning_gdyn.estimators.members.member import FITS, Member, hop_cost
from lightning_gdyn.estimators.stack.member import FittedMember, Trial
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.features import Descriptor
from lightning_gdyn.graph import NodeView
from lightning_gdyn.runtime.background import in_background, result_of
from lightning_gdyn.runtime.trees import lightgbm, tree_threads
from lightning_gdyn.tasks.links import losses, prior_outputs

if TYPE_CHECKING:
    from lightgbm import Booster

# The held-out loss is measured after each so many rounds, and boosting stops when so many measures bring no gain.
STRIDE, PATIENCE = 5, 3
PREDICTED_ROWS = 1 << 16
# The cost of a node's way down one tree, and of one value in a tree's histograms.
DESCENT_COST, HISTOGRAM_COST = 600, 40


class Boosting(Member):
    """Gradient boosting with random thresholds. Four folds are boosted side by side, and their trees are averaged.

    In each fold, the descriptors that read labels are computed without that fold's. A round costs O(m · d · w).

    Args:
        features: What the trees split on.
        name: What reports call it.
        rounds: The most rounds to try, and after cross-validation the number chosen.
        learning_rate: What each tree is multiplied by.
        leaves: The most leaves of a tree.
        most_rows: The most labels that are fitted.
        most_columns: Only the commonest so many classes or labels get trees. The other classes are fitted as one.
        most_bags: How many of the folds' models are kept for prediction.
    """

    family, replays, works_on_host = "Trees", True, True

    def __init__(
        self,
        features: Descriptor,
        name: str = "trees",
        rounds: int = 300,
        learning_rate: float = 0.15,
        leaves: int = 12,
        most_rows: int = 1 << 16,
        most_bags: int = FOLDS,
        most_columns: int | None = None,
    ) -> None:
        self.features, self.rounds, self.step, self.learning_rate = features, rounds, rounds, learning_rate
        self.leaves, self.most_rows, self.most_bags = leaves, most_rows, most_bags
        self.most_columns = most_columns

    def gives_logits(self, link: str) -> bool:
        return True

    def cost(self, training: TrainingSet) -> float:
        fitting = FOLDS * min(self.most_rows, len(training)) * self.features.width(training.nodes) * HISTOGRAM_COST
        scoring = (self.most_bags * training.nodes.size + len(training)) * DESCENT_COST
        return self.rounds * min(training.width, self.most_columns or training.width) * (
            fitting + scoring
        ) + FITS * hop_cost(training, 4 * training.width)

    def cross_validate(self, training: TrainingSet) -> Iterator[Trial]:
        """Beside a GPU, the trees grow from this call on, while the caller goes on."""
        trials: Any = self._trials(training)
        if training.placement.device.type != "cpu":
            next(trials)
        return trials

    def _trials(self, training: TrainingSet) -> Iterator[Trial | None]:
        """Beside a GPU, it yields `None` first, once the host has all that it needs."""
        folds, link, encoded = training.folds, training.coding.link, training.encoded.cpu()
        splits, quarters, held, bags = folds.split(), folds.quarters(), encoded[folds.held], []
        tables = [self._table(training.view_of(training.without(fold).nodes)) for fold in splits]
        starts = [prior_outputs(link, encoded[np.flatnonzero(~fold.mask)]) for fold in splits]

        def strides() -> Generator[None, None, tuple[list[Tensor], np.ndarray]]:
            # LightGBM keeps quiet only in the thread that made its boosters.
            outputs, unseen = torch.empty_like(held), []
            for fold, start in zip(splits, starts, strict=True):
                table, shown = tables.pop(0), np.flatnonzero(~fold.mask)
                bags.append(self._boosters(training, table, encoded.numpy(), shown, start.numpy()))
                unseen.append((table[fold.mask], np.flatnonzero(fold.mask[folds.held])))
                outputs[unseen[-1][1]] = start
            history, gains = [], []
            for done in range(0, self.rounds, STRIDE):
                for bag, (table, places) in zip(bags, unseen, strict=True):
                    added = _grown(bag, table, min(STRIDE, self.rounds - done))
                    outputs[places] += torch.from_numpy(_widened(added, training.width, len(bag))).to(outputs)
                    yield
                history.append(outputs.clone())
                gains.append([-float(losses(link, outputs[group], held[group])[0]) for group in quarters])
                if done // STRIDE - np.sum(gains, 1).argmax() >= PATIENCE:
                    break
            return history, np.array(gains)

        if training.placement.device.type == "cpu":
            boosted = result_of(strides())
        else:
            with in_background(strides()) as result:
                yield None
                boosted = result()
        assert boosted
        step, best = folds.best_step(*boosted)
        tuned, kept = self.with_settings(rounds=min(self.rounds, (step + 1) * STRIDE)), bags[: self.most_bags]
        importances = np.sum([each.feature_importance("gain", tuned.rounds) for bag in kept for each in bag], 0)
        sources = self.features.sources(training.nodes, importances + 1e-12)
        start = torch.stack(starts[: self.most_bags]).mean(0)
        # Between them, complete folds have seen every label.
        yield Trial(tuned, best, sources, tuned._learned(kept, start) if folds.is_complete else None)

    def learn(self, training: TrainingSet) -> State:
        table, encoded = self._table(training.view), training.encoded.cpu()
        start = prior_outputs(training.coding.link, encoded)
        bag = self._boosters(training, table, encoded.numpy(), np.arange(len(training)), start.numpy())
        _grown(bag, table[:1], self.rounds)
        return self._learned([bag], start)

    def outputs(self, fitted: FittedMember, rows: NodeView) -> Tensor:
        def load() -> list[list[Booster]]:
            return [[lightgbm().Booster(model_str=unpacked(model)) for model in bag] for bag in fitted.learned["bags"]]

        bags, tables = fitted.cache.get("boosters", load), map(self._table, rows.split(PREDICTED_ROWS))
        parts = [np.mean([_outputs(bag, table) for bag in bags], 0, np.float32) for table in tables]
        start = rows.nodes.placement.tensor(fitted.learned["start"])
        return rows.nodes.placement.tensor(_widened(np.concatenate(parts), len(start), len(bags[0]))) + start

    def _table(self, rows: NodeView) -> np.ndarray:
        """Rounding keeps sums that differ only by their order in one bin."""
        return self.features.rows(rows).numpy(force=True).round(3)

    def _learned(self, bags: list[list[Booster]], start: Tensor) -> State:
        """`bags` holds the models of each kept fold, and `start` the outputs before any tree."""
        return {"bags": [[packed(each.model_to_string(self.rounds)) for each in bag] for bag in bags], "start": start}

    def _boosters(
        self, training: TrainingSet, table: np.ndarray, encoded: np.ndarray, rows: np.ndarray, start: np.ndarray
    ) -> list[Booster]:
        """Boosters without a tree yet, for the labels at `rows`. Labels and quantities take one for each column."""
        link, rows = training.coding.link, rows[: self.most_rows]
        width = min(training.width, self.most_columns or training.width)
        settings: dict[str, Any] = {
            "objective": {"softmax": "multiclass", "sigmoid": "cross_entropy", "identity": "l2"}[link],
            "num_class": width if link == "softmax" else 1,
            "learning_rate": self.learning_rate,
            "num_leaves": self.leaves,
            "min_data_in_leaf": int(np.clip(len(rows) // 10, 1, 8)),
            "min_data_in_bin": 1,
            # Of two columns, LightGBM would draw them in turn, so that each class might only ever see one.
            "feature_fraction": 0.5 if table.shape[1] > 2 else 1.0,
            "extra_trees": True,
            "lambda_l2": 3,
            "max_bin": 31,
            "feature_pre_filter": False,
            "enable_bundle": False,
            "force_col_wise": True,
            "deterministic": True,
            "seed": (training.seed + int(rows.sum())) % (1 << 31),
            "num_threads": tree_threads(),
            "verbosity": -1,
        }
        library, table, targets = lightgbm(), table[rows], encoded[rows]
        if link == "softmax":
            start = np.r_[start[: width - 1], np.logaddexp.reduce(start[width - 1 :])]
            labels = [{"label": targets.argmax(1).clip(max=width - 1), "init_score": np.tile(start, (len(rows), 1))}]
        else:
            labels = [
                {"label": np.nan_to_num(y), "weight": np.isfinite(y) + 1e-9, "init_score": np.full(len(y), base)}
                for y, base in zip(targets.T[:width], start[:width], strict=True)
            ]
        first = library.Dataset(table, params=settings, **labels[0])  # The others take its bins.
        sets = [first, *(library.Dataset(table, params=settings, reference=first, **each) for each in labels[1:])]
        return [library.Booster(settings, each) for each in sets]


def packed(model: str) -> Tensor:
    """LightGBM's text of a model, compressed."""
    return torch.frombuffer(bytearray(zlib.compress(model.encode(), 1)), dtype=torch.uint8)


def unpacked(model: Tensor) -> str:
    return zlib.decompress(model.numpy(force=True).tobytes()).decode()


def _grown(bag: list[Booster], table: np.ndarray, rounds: int) -> np.ndarray:
    """Boost for more `rounds`, and return what the new trees add to the outputs for `table`."""
    parts = []
    for booster in bag:
        before = booster.current_iteration()
        for _ in range(rounds):
            booster.update()
        parts.append(_outputs([booster], table, before) * (booster.current_iteration() > before))
    return np.hstack(parts)


def _widened(outputs: np.ndarray, width: int, boosters: int) -> np.ndarray:
    """[rows, width]. Classes that one booster fitted as one all get its output, and other columns get nothing."""
    return np.pad(outputs, [(0, 0), (0, width - outputs.shape[1])], "edge" if boosters == 1 else "constant")


def _outputs(bag: list[Booster], table: np.ndarray, first_round: int = 0) -> np.ndarray:
    parts = (each.predict(table, first_round, raw_score=True, num_threads=tree_threads()) for each in bag)
    return np.hstack([np.reshape(part, (len(table), -1)) for part in parts])
