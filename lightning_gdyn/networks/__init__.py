"""Networks as plain `nn.Module`s."""

from lightning_gdyn.networks.appnp import APPNP
from lightning_gdyn.networks.field import Field
from lightning_gdyn.networks.gcn import GCN
from lightning_gdyn.networks.gcnii import GCNII
from lightning_gdyn.networks.jknet import JKNet
from lightning_gdyn.networks.linear import Linear
from lightning_gdyn.networks.mlp import MLP
from lightning_gdyn.networks.network import Network
from lightning_gdyn.networks.plugin import Plugin
from lightning_gdyn.networks.sage import SAGE
from lightning_gdyn.networks.sgc import SGC

__all__ = ["APPNP", "GCN", "GCNII", "MLP", "SAGE", "SGC", "Field", "JKNet", "Linear", "Network", "Plugin"]
