"""LightningModules."""

from lightning_gdyn.models.base import GraphModel
from lightning_gdyn.models.estimators import LP, RP, Blend, Trees
from lightning_gdyn.models.networks import APPNP, GCN, GCNII, MLP, SAGE, SGC, JKNet, Plugin
from lightning_gdyn.models.pmlp import PMLP
from lightning_gdyn.models.trained import TrainedModel

__all__ = [
    "APPNP",
    "GCN",
    "GCNII",
    "LP",
    "MLP",
    "PMLP",
    "RP",
    "SAGE",
    "SGC",
    "Blend",
    "GraphModel",
    "JKNet",
    "Plugin",
    "TrainedModel",
    "Trees",
]
