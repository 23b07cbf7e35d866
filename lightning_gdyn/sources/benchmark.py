"""The base of the public data sets: finding their files, and fetching those that are missing."""

import os
import pickle
import zipfile
import zlib
from collections.abc import Callable
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import platformdirs
from tqdm import tqdm

from lightning_gdyn.errors import GdynError, WriteError, require
from lightning_gdyn.files import making, replacing
from lightning_gdyn.sources.dataset import Dataset

DAMAGE = (OSError, EOFError, ValueError, KeyError, IndexError, pickle.UnpicklingError, zipfile.BadZipFile, zlib.error)


class Benchmark(Dataset):
    """A public data set, in the raw layout that PyG or OGB downloads. Files that are found are only read.

    Args:
        name: Which of this source's data sets, in any letter case.
        root: The folder of data sets: by default $GDYN_DATA, else the user's data folder.
    """

    names: ClassVar[tuple[str, ...]]
    url: ClassVar[str]

    def __init__(self, name: str, root: str | os.PathLike | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        spellings = {_folded(known): known for known in self.names}
        require(
            _folded(name) in spellings,
            f"{type(self).__name__} has no data set named {name!r}. Choose one of: {', '.join(self.names)}.",
        )
        self.name: Any = spellings[_folded(name)]
        self.root = data_folder(root)
        if root:  # A checkpoint is then good from any working folder.
            self.init_args["root"] = str(self.root.absolute())

    @property
    def title(self) -> str:
        return self.name

    @cached_property
    def folder(self) -> Path:
        """Where this data set's `raw` is, up to three levels under the root; else where a download puts it."""
        usual = self.root / self.name.replace("-", "_")
        nested = (raw.parent for depth in range(4) for raw in sorted(self.root.glob("*/" * depth + "raw")))
        return next(filter(self.is_in, chain([usual], nested)), usual)

    def is_in(self, folder: Path) -> bool:
        """Whether `folder` is this data set's, and has raw files."""
        return _folded(folder.absolute().name).removesuffix("-pyg") == _folded(self.name) and any(folder.glob("raw/*"))

    def raw_file(self, name: str, url: str | None = None) -> Path:
        """The path of a raw file, which is downloaded if it is missing."""
        path = self.folder / "raw" / name
        if not path.exists():
            with making(path):
                if not path.exists():
                    download(url or f"{self.url}/{name}", path)
        return path


def data_folder(root: str | os.PathLike | None = None) -> Path:
    """The folder of data sets: `root`, else $GDYN_DATA, else the user's data folder."""
    return Path(root or os.environ.get("GDYN_DATA") or platformdirs.user_data_dir("lightning-gdyn")).expanduser()


def download(url: str, path: Path) -> None:
    """Fetch `url` with a progress bar. The file gets its name only when it is whole."""
    import pooch  # Slow to import, and seldom needed.

    try:
        with replacing(path) as draft, tqdm(desc=path.name, total=1, unit="B", unit_scale=True, leave=False) as bar:
            pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 16)(url, draft, None)
    except WriteError as error:  # A network's errors are OSErrors too.
        reason = getattr(error.__cause__, "strerror", None) or type(error.__cause__).__name__
        raise GdynError(
            f"{path} is missing and could not be downloaded from {url} ({reason}). "
            "Check the network and that the folder is writable, or point --data.root at a copy of the data."
        ) from error


def parse[T](path: Path, reader: Callable[[Path], T], to_delete: object = "it") -> T:
    """`reader(path)`, with any sign of a damaged file turned into one clear error that names what `to_delete`."""
    try:
        return reader(path)
    except PermissionError as error:
        raise GdynError(f"No permission to use {error.filename}. Allow it, or choose another --data.root.") from error
    except DAMAGE as error:
        reason = str(error).partition("\n")[0] or type(error).__name__
        problem = f"truncated or damaged ({reason})" if path.exists() else "missing"
        raise GdynError(f"{path} is {problem}. Restore it, or delete {to_delete} to download it again.") from error


def arrays(path: Path, *names: str) -> list[np.ndarray]:
    """Some of the arrays in an `.npz` file."""

    def read(path: Path) -> list[np.ndarray]:
        with path.open("rb") as file, np.load(file) as archive:
            return [archive[name] for name in names]

    return parse(path, read)


def _folded(name: str) -> str:
    return name.strip().lower().replace("_", "-")
