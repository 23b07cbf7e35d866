"""The node property benchmarks of Hu et al. (2020), read from their raw files."""

import csv
import importlib.metadata
import tempfile
import zipfile
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from lightning_gdyn.errors import require
from lightning_gdyn.files import making
from lightning_gdyn.graph import Edges
from lightning_gdyn.sources.benchmark import Benchmark, download, parse
from lightning_gdyn.sources.processed import Arrays, processed
from lightning_gdyn.sources.source import Source
from lightning_gdyn.sources.splits import Split

CSR_PARTS = ("data", "indices", "indptr")


class OGB(Benchmark):
    """ogbn-arxiv, ogbn-proteins and ogbn-products, with the official split.

    ogbn-proteins has no node features, so each node gets the mean of its edges' features.
    """

    names = ("ogbn-arxiv", "ogbn-proteins", "ogbn-products")

    @cached_property
    def metadata(self) -> dict[str, str]:
        """This set's column of the `ogb` package's table. Importing the package would contact the network."""
        table = Path(str(importlib.metadata.distribution("ogb").locate_file("ogb/nodeproppred/master.csv")))
        return {row[""]: row[self.name] for row in csv.DictReader(table.read_text().splitlines())}

    def read(self) -> Source:
        if not (self.folder / "raw").exists():
            with making(self.folder):
                if not (self.folder / "raw").exists():  # Another process may have fetched it meanwhile.
                    self._download()
        names = ["raw/edge", "raw/node-label", "raw/num-node-list", "raw/num-edge-list"]
        names += [f"split/{self.metadata['split']}/{part}" for part in ("train", "valid", "test")]
        arrays = processed(self.name, [self._file(name) for name in names], lambda: self._process(names))
        labels = arrays["labels"]
        matrices = [
            csr_array(tuple(arrays[f"{matrix}_{part}"] for part in CSR_PARTS), (len(labels), len(labels)))
            for matrix in ("incoming" if "incoming_data" in arrays else "undirected", "undirected")
        ]
        tasks = int(self.metadata["num tasks"])
        return Source(
            Edges(*matrices),
            labels,
            self._features if self._feature_file.exists() else None,
            [Split(*(arrays[part] for part in Split._fields))],
            kind="multilabel" if tasks > 1 else "multiclass",
            columns=[str(column) for column in range(tasks if tasks > 1 else int(self.metadata["num classes"]))],
        )

    def _process(self, names: list[str]) -> Arrays:
        edge_file, label_file, node_count_file, edge_count_file, *split_files = map(self._file, names)
        num_nodes, num_edges = (self._table(file, np.int64, 1).item(0) for file in (node_count_file, edge_count_file))
        edges = Edges.from_pairs(self._table(edge_file, np.int32, num_edges).T, num_nodes)
        split = Split.of(num_nodes, *(self._table(file, np.int64) for file in split_files))
        arrays = {"labels": self._table(label_file, np.float32, num_nodes), **split._asdict()}
        matrices = {"undirected": edges.undirected}
        if self.metadata["add_inverse_edge"] == "False":
            matrices["incoming"] = edges.incoming
        return arrays | {f"{name}_{part}": getattr(matrices[name], part) for name in matrices for part in CSR_PARTS}

    @property
    def _feature_file(self) -> Path:
        return self._file("raw/node-feat" if self.metadata["has_node_attr"] == "True" else "raw/edge-feat")

    def _features(self) -> np.ndarray:
        def process() -> Arrays:
            num_nodes = self.source.edges.num_nodes
            if self.metadata["has_node_attr"] == "True":
                return {"features": self._table(self._feature_file, np.float32, num_nodes)}
            ends = self._table(self._file("raw/edge"), np.int32).T
            by_edge = self._table(self._feature_file, np.float32, ends.shape[1])
            sums = [sum(np.bincount(end, column, num_nodes) for end in ends) for column in by_edge.T]
            degrees = np.bincount(ends.ravel(), minlength=num_nodes).clip(min=1)
            return {"features": (np.stack(sums, 1) / degrees[:, None]).astype(np.float32)}

        return processed(f"{self.name}-features", [self._feature_file, self._file("raw/edge")], process)["features"]

    def _file(self, name: str) -> Path:
        return self.folder / f"{name}.csv.gz"

    def _download(self) -> None:
        """The folder appears only when the whole archive has been unpacked."""
        require(
            not self.folder.exists() or not any(self.folder.iterdir()),
            f"{self.folder} has no raw folder. Move it away to download the data set again.",
        )
        archive = self.root / f"{self.metadata['download_name']}.zip"
        fetched = not archive.exists()
        if fetched:
            download(self.metadata["url"], archive)

        def unpack(path: Path) -> None:
            with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=self.root) as scratch:
                with zipfile.ZipFile(path) as contents:
                    contents.extractall(scratch)
                Path(scratch, self.metadata["download_name"]).replace(self.folder)

        try:
            parse(archive, unpack)
        finally:
            if fetched:
                archive.unlink()

    def _table(self, path: Path, dtype: Any, rows: int | None = None) -> np.ndarray:
        def read(path: Path) -> np.ndarray:
            import pandas as pd  # Slow to import, and needed on the first load only.

            table = pd.read_csv(path, header=None, dtype=dtype, skip_blank_lines=False).to_numpy(copy=True)
            if rows not in (None, len(table)):
                raise EOFError(f"it has {len(table):,} rows, not {rows:,}")
            return table

        return parse(path, read, to_delete=self.folder)
