import pytest
import torch
import yaml

from lightning_gdyn import kernels, models, networks
from lightning_gdyn.data import SBM
from lightning_gdyn.runs import fit
from lightning_gdyn.runs.command import Command
from lightning_gdyn.settings import describe


@pytest.mark.parametrize("name", ["MLP", "GCN", "SGC", "APPNP", "GCNII", "JKNet"])
def test_the_command_line_sees_every_option_with_its_default(gdyn, capsys, name):
    with pytest.raises(SystemExit):
        gdyn(f"fit --model {name} --data SBM --print_config")
    shown = yaml.safe_load(capsys.readouterr().out)["model"]["init_args"]
    expected = getattr(models, name)().init_args
    assert (
        set(shown) == set(expected) == {"lr", "weight_decay", "patience", "loss", *getattr(networks, name)().init_args}
    )
    assert shown | {"adjacency": None} == expected | {"adjacency": None}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--model RP --model.kernel.hops 3", models.RP(kernels.AdjacencyPower(3))),
        ("--model RP --model.kernel Gaussian", models.RP(kernels.Gaussian())),
        ("--model RP --model.kernel InfiniteSGC --model.steps 5", models.RP(kernels.InfiniteSGC(), steps=5)),
        ('--model {"class_path":"RP","init_args":{"kernel":"Cosine"}}', models.RP(kernels.Cosine())),
        ("--model PMLP --model.backbone GCNII", models.PMLP(networks.GCNII())),
    ],
)
def test_a_class_that_replaces_a_default_keeps_its_own_defaults(arguments, expected):
    assert describe(Command("fit", f"{arguments} --data SBM".split()).model) == describe(expected)


def test_by_default_pmlp_trains_the_weights_of_the_mlp():
    mlp, pmlp = (fit(model(), SBM(nodes=300), save=False, max_epochs=20).model for model in (models.MLP, models.PMLP))
    torch.testing.assert_close(mlp.state_dict(), pmlp.state_dict(), rtol=0, atol=0)
