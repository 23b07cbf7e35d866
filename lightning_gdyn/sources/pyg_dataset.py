"""Any of PyG's node-level data sets, named by its class."""

import inspect
import re
from importlib import import_module
from typing import Any

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.settings import import_class
from lightning_gdyn.sources.benchmark import data_folder
from lightning_gdyn.sources.dataset import Dataset
from lightning_gdyn.sources.pyg import FromPyG
from lightning_gdyn.sources.source import Source

# Text that could lead out of the data set's own folder.
PATH_LIKE = re.compile(r"[/\\:~]|\.\.")


class PyGDataset(Dataset):
    """A subclass of PyG's `Dataset` that labels nodes. PyG downloads and processes it; several graphs are joined.

    Its files are under the folder of data sets, $GDYN_DATA, in a folder named after the class. No setting can choose
    another: PyG unpickles the files that it finds, and settings may come from a stranger's checkpoint.

    Args:
        dataset: The class, its import path, or its name in `torch_geometric.datasets`.
        options: Its arguments, such as `{name: Cora}`.
    """

    def __init__(self, dataset: str | type, options: dict[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        base = import_module("torch_geometric.data").Dataset
        if isinstance(dataset, str):
            dataset = import_class(dataset if "." in dataset else f"torch_geometric.datasets.{dataset}", base)
        require(isinstance(dataset, type) and issubclass(dataset, base), "dataset must be a class of PyG data sets.")
        self.dataset_class: type = dataset
        self.options, self.folder = options or {}, data_folder() / self.dataset_class.__name__
        require(
            "root" not in self.options and not _names_a_place(self.options),
            f"options cannot hold a path. PyG's files go in {self.folder}; set GDYN_DATA to move them.",
        )

    @property
    def title(self) -> str:
        return str(self.options.get("name", self.dataset_class.__name__))

    def read(self) -> Source:
        name, pyg = self.dataset_class.__name__, import_module("torch_geometric.data")
        root = {"root": str(self.folder)} if "root" in inspect.signature(self.dataset_class).parameters else {}
        try:
            graphs = list(self.dataset_class(**root, **self.options))
        except Exception as error:  # Each data set checks its arguments, and fails to download, in its own way.
            reason = f"{type(error).__name__}: {error}".partition("\n")[0].rstrip(":. ")
            raise GdynError(
                f"PyG could not load {name} ({reason}). Check --data.options, the network, and {self.folder}."
            ) from error
        require(
            graphs and all(isinstance(graph, pyg.Data) for graph in graphs),
            f"{name} is not a graph with one type of node. Convert it in Python, and pass that `Data` to `fit`.",
        )
        require(
            all(getattr(graph.y, "shape", ())[:1] == (graph.num_nodes,) for graph in graphs),
            f"{name} has no `y` with a label for each node. Choose a data set for node-level tasks.",
        )
        return FromPyG(graphs[0] if len(graphs) == 1 else pyg.Batch.from_data_list(graphs)).source


def _names_a_place(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_names_a_place, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(PATH_LIKE.search(value))
