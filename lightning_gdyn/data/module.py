"""The base of every DataModule."""

from typing import Any

from pytorch_lightning import LightningDataModule

from lightning_gdyn.data.batches import Batches
from lightning_gdyn.errors import require
from lightning_gdyn.sources import Dataset, Problem, Source


class GraphData(Dataset, LightningDataModule):
    """Hands each of Lightning's stages its view of a `Problem`. A subclass implements `read`.

    Args:
        batch_size: Train networks on shuffled batches of this many training nodes, not on all at once.
    """

    def __init__(self, batch_size: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(batch_size is None or batch_size > 0, f"batch_size must be at least 1, not {batch_size}.")
        self.batch_size = batch_size

    def train_dataloader(self) -> Batches:
        return Batches(self.train, self.batch_size)

    def val_dataloader(self) -> Batches | list[Batches]:
        # While fitting, models validate by themselves: Lightning's loop would cost more than a small graph's epoch.
        return [] if self.trainer and self.trainer.state.fn == "fit" else Batches(self.val)

    def test_dataloader(self) -> Batches:
        return Batches(self.test)

    def predict_dataloader(self) -> Batches:
        return Batches(self.everyone)


class FromProblem(GraphData):
    """A `Problem` that was made in Python, such as one fold of another.

    Args:
        given: The problem.
    """

    def __init__(self, given: Problem) -> None:
        super().__init__()
        self.given = given

    @property
    def title(self) -> str:
        return "graph"

    @property
    def problem(self) -> Problem:
        return self.given

    def read(self) -> Source:
        return self.given.source
