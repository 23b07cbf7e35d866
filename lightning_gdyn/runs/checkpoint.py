"""Reading a checkpoint safely."""

from os import PathLike
from typing import Any

from pytorch_lightning import Callback
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lightning_gdyn.data import GraphData
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.models import GraphModel
from lightning_gdyn.settings import Configurable, import_class, require_saved
from lightning_gdyn.stored.checkpoint import read_checkpoint
from lightning_gdyn.stored.growth import fitted_problem
from lightning_gdyn.stored.migration import with_stored_reading

# What a class named under each key of a stored config must be. Whatever it holds must be `Configurable`.
EXPECTED: dict[str, type] = {
    "model": GraphModel,
    "data": GraphData,
    "optimizer": Optimizer,
    "lr_scheduler": LRScheduler,
    "callbacks": Callback,
}


def stored_config(path: str | PathLike, *keys: str) -> dict[str, Any]:
    """The checkpoint's config, or some `keys` of it, once every class named there is known to be of the right kind."""
    config = read_checkpoint(path)["gdyn"]["config"]
    config = {key: value for key, value in config.items() if key in keys or not keys}
    for key, value in (config | config.get("trainer", {})).items():
        if key != "trainer":
            _check_classes(value, EXPECTED.get(key, Configurable))
    return config


def stored_precision(path: str | PathLike) -> str | None:
    return read_checkpoint(path)["gdyn"]["config"].get("trainer", {}).get("precision")


def as_it_was_read(data: GraphData, path: str | PathLike) -> GraphData:
    """`data` with its edge weights in the unit that the checkpoint's fit was told to use, if it was told one."""
    contents = read_checkpoint(path)
    saved, data = contents["gdyn"], with_stored_reading(data, contents)
    unit = saved.get("weight_unit") or saved["config"]["data"]["init_args"].get("weight_unit")
    if unit is None or data.weight_unit or not data.source.edges.weighted:
        return data
    other = data.with_attributes(weight_unit=unit)
    vars(other).update(source=data.source, init_args=data.init_args | {"weight_unit": unit})
    return other


def as_it_has_grown(data: GraphData, checkpoint: State) -> GraphData:
    """`data` under the checkpoint's own split and labels, if its graph has grown or the checkpoint is a labelling's."""
    if not (problem := fitted_problem(data, checkpoint)):
        return data
    other = data.with_attributes()
    vars(other).update(
        source=problem.source, problem=problem, given=problem, nodes=problem.split, labels=problem.labels
    )
    return other


def _check_classes(value: Any, base: type) -> None:
    if isinstance(value, list):
        for item in value:
            _check_classes(item, base)
    elif isinstance(value, str) and base is not Configurable:  # A class with no arguments is written as its path.
        require_saved(value)
        import_class(value, base)
    elif isinstance(value, dict):
        if "class_path" in value:
            import_class(value["class_path"], base)
        _check_classes(list(value.values()), Configurable)
