import subprocess
import sys

import pytest

import lightning_gdyn
from tests.cases import ENVIRONMENT

SCRIPT = """
import sys
import lightning_gdyn.cli
assert "torch" not in sys.modules
from lightning_gdyn import analysis, graph, kernels, networks, propagation, tasks, AdjacencyPower
from lightning_gdyn.runtime import devices, folders, isolation, output, parser
print(*{"pytorch_lightning", "torch_geometric", "torchmetrics", "ogb"} & set(sys.modules))
"""


def test_the_mathematics_imports_without_lightning_and_the_command_without_torch():
    run = subprocess.run([sys.executable, "-c", SCRIPT], env=ENVIRONMENT, capture_output=True, text=True)
    assert (run.stdout.strip(), run.stderr) == ("", "")


def test_a_name_shared_by_a_model_and_its_network_is_the_model():
    assert issubclass(lightning_gdyn.GCN, lightning_gdyn.GraphModel)
    with pytest.raises(AttributeError, match="Nothing"):
        _ = lightning_gdyn.Nothing


def test_a_star_import_gives_the_models_data_and_calls():
    names = {}
    exec("from lightning_gdyn import *", names)
    assert all(callable(names[name]) for name in ("RP", "Planetoid", "Gaussian", "fit", "label", "sweep"))
    assert names["GCN"].__module__.startswith("lightning_gdyn.models")
