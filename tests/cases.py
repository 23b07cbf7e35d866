"""Every model and every kind of task, found by walking the classes so that new ones are covered too."""

import inspect
import os
from functools import partial
from pathlib import Path

import torch

from lightning_gdyn import PMLP, RP, GraphModel, Kernel, Plugin, TrainedModel, fit, networks
from tests.reference import random_data

ROOT = Path(__file__).parents[1]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}  # For a subprocess that must import this checkout.
KINDS = ("multiclass", "binary", "multilabel", "regression")
SAGE = {"network": "torch_geometric.nn.GraphSAGE", "options": {"hidden_channels": 8, "num_layers": 2}}


def shipped(base):
    """The package's public, concrete subclasses of `base`."""
    ours = {cls for cls in _descendants(base) if cls.__module__.startswith("lightning_gdyn.")}
    return sorted((cls for cls in ours if not inspect.isabstract(cls) and cls.__name__[0] != "_"), key=repr)


def _descendants(base):
    return [cls for child in base.__subclasses__() for cls in (child, *_descendants(child))]


def _needs_arguments(cls):
    parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
    return any(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)


MODELS = {cls.__name__: cls for cls in shipped(GraphModel)} | {
    "Plugin": partial(Plugin, **SAGE),
    "TrainedModel": lambda: TrainedModel(networks.GCN(norm="batch", input_dropout=0.2)),
}
VARIANTS = MODELS | {
    "PMLP-standardize": lambda: PMLP(networks.GCN(norm="standardize")),
    "GCN-standardize": lambda: TrainedModel(networks.GCN(norm="standardize")),
    **{
        f"RP-{cls.__name__}": lambda cls=cls: RP(cls(), steps=20)
        for cls in shipped(Kernel)
        if not _needs_arguments(cls)
    },
}


def quick_fit(model, data, epochs=8, **options):
    """A fit that writes nothing, of a few epochs where the model is a network."""
    limit = {"max_epochs": epochs} if isinstance(model, TrainedModel) else {}
    return fit(model, data, **{"save": False} | limit | options)


def data_for(kind, seed=0, nodes=120):
    """A PyG graph whose edges and features predict labels of this kind. A few labels are unknown."""
    data = random_data(seed, nodes, classes=2 if kind == "binary" else 3, degree=8)
    if kind == "multilabel":
        data.y = torch.stack([data.y == 0, data.y != 1], 1).float()
    elif kind == "regression":
        data.y = torch.stack([100 + 10.0 * data.y, -0.5 * data.y], 1)
    if data.y.ndim == 2:
        data.y[::7, 0] = torch.nan
    data.y[::11] = torch.nan if data.y.ndim == 2 else -1
    return data


def assert_same_state(one, other):
    torch.testing.assert_close(_tensors(one.state_dict()), _tensors(other.state_dict()), rtol=0, atol=0, equal_nan=True)


def _tensors(state):
    parts = state.values() if isinstance(state, dict) else state if isinstance(state, list | tuple) else ()
    return [state] if torch.is_tensor(state) else [tensor for part in parts for tensor in _tensors(part)]


def timeless(metrics):
    return metrics | {"seconds": None}
