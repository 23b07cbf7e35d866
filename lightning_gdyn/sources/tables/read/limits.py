"""Unpacking files, and refusing those that memory cannot hold."""

import bz2
import gzip
import lzma
import zipfile
from pathlib import Path
from typing import IO, Any

from lightning_gdyn.errors import require
from lightning_gdyn.graph.placement import Placement
from lightning_gdyn.runtime.memory import total_bytes
from lightning_gdyn.sources.tables.cells.sheet import listed

# What reading text takes at its peak: so many times its size, or with short rows this much for each.
MEMORY_PER_BYTE, MEMORY_PER_ROW = 6, 60
BLOCK_BYTES = 1 << 24
# Real tables shrink up to about 100 times. Only the same few rows over and over shrink this much.
LARGEST_RATIO = 500


def require_room(needed: float, title: str) -> None:
    memory = total_bytes(Placement().device)
    require(needed <= memory, f"Reading {title} needs more than this machine's {memory / 1e9:.1f} GB. Use part of it.")


def unpacked(path: Path) -> bytearray:
    """A file's bytes, without the compression that its name says."""
    content, rows, size = bytearray(), 0, path.stat().st_size
    require_room(MEMORY_PER_BYTE * size, path.name)
    opener: Any = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _only_member}
    with opener.get(path.suffix.lower(), open)(path, "rb") as file:
        while block := file.read(BLOCK_BYTES):
            content += block
            rows += block.count(b"\n")
            require_room(max(MEMORY_PER_BYTE * len(content), MEMORY_PER_ROW * rows), path.name)
            require(
                not size or len(content) <= max(BLOCK_BYTES, LARGEST_RATIO * size),
                f"{path.name} unpacks to over {LARGEST_RATIO} times its size, so it repeats the same few rows. "
                "Check the export; if it is right, unpack it first.",
            )
    return content


def _only_member(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:  # A member stays open after its archive.
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        require(len(names) == 1, f"{path.name} holds {listed(names) or 'nothing'}. Unpack it, and name one file.")
        return archive.open(names[0])
