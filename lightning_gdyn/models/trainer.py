"""The Trainer that this package's own runs use."""

from functools import partial
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.trainer import trainer
from pytorch_lightning.utilities.seed import isolate_rng


class GraphTrainer(Trainer):
    """Leaves CUDA alone on the CPU. Lightning's own starts it on every GPU, to save its generators."""

    def fit(self, *args: Any, **kwargs: Any) -> None:
        names = vars(trainer)
        usual = names["isolate_rng"]
        names["isolate_rng"] = partial(isolate_rng, include_cuda=self.strategy.root_device.type == "cuda")
        try:
            super().fit(*args, **kwargs)
        finally:
            names["isolate_rng"] = usual
