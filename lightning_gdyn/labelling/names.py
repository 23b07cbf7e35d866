"""Ids and classes, which a model holds as text, to and from the types that the user gave them in."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import require
from lightning_gdyn.sources.tables.cells import sheet


def as_text(values: Any) -> list[str]:
    """Ids or classes as the tables spell them: `2.0` is `2`."""
    texts = (
        f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value)
        for value in np.asarray(values, object)
    )
    return [unicodedata.normalize("NFC", text.strip()) for text in texts]


def typed(texts: Any, arrow_type: str | None) -> np.ndarray:
    """The `texts` in the type that Arrow names so. They stay text unless that type holds each as it is spelled."""
    texts = np.asarray(texts, object)
    if arrow_type is None:
        return texts
    cells = pa.chunked_array([texts], pa.string())
    try:
        values = cells.cast(arrow_type)
    except pa.ArrowException, ValueError:
        return texts
    is_exact = not len(texts) or pc.utf8_lower(sheet.as_text(values)).equals(pc.utf8_lower(cells))
    return np.array(values) if is_exact else texts


def type_of(values: np.ndarray) -> str | None:
    """Arrow's name for the type of these values, if they are numbers or truth values."""
    dtype = pd.Series(values).infer_objects().to_numpy().dtype
    return str(pa.from_numpy_dtype(dtype)) if dtype.kind in "biuf" else None


def places(names: pd.Index, arrow_type: str | None, wanted: Any) -> np.ndarray:
    """The place among `names` of each of the `wanted` values, as text or in the names' own type; −1 if it has none."""
    texts = as_text(wanted)
    found = names.get_indexer(pd.Index(texts, dtype=object))
    for place in np.flatnonzero(found < 0):  # A name keeps its own spaces, and its way of writing accents.
        spellings = str(wanted[place]), unicodedata.normalize("NFD", texts[place])
        found[place] = next((names.get_loc(each) for each in spellings if each in names), -1)
    if arrow_type and (found < 0).any():  # Arrow and Python spell dates and truth values differently.
        own = pd.Index(typed(names, arrow_type)).astype(object)
        found = np.where(found < 0, own.get_indexer(pd.Index(wanted).astype(object)), found)
    return found


def position(names: np.ndarray | pd.Index, arrow_type: str | None, name: str | int, what: str) -> int:
    """The place of one `name`, which must be among the `names`."""
    index = names if isinstance(names, pd.Index) else pd.Index([*map(str, names)], dtype=object)
    (found,) = places(index, arrow_type, [name])
    require(found >= 0, f"There is no {what} {str(name)!r}. Give one such as {str(names[0])!r}, spelled exactly.")
    return int(found)
