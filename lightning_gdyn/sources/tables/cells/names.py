"""The usual names of columns, and of the parts of a split."""

from itertools import product

from lightning_gdyn.sources.tables.cells.sheet import Sheet, name_words

ID_NAMES = ("id", "node_id", "node")
END_NAMES = (("source", "target"), ("src", "dst"), ("from", "to"))
MORE_END_NAMES = [("src", "dest"), ("source", "destination"), ("src", "tgt"), ("start", "end"), ("head", "tail")]
MORE_END_NAMES += [("u", "v"), ("i", "j"), ("h", "t"), ("origin", "destination"), ("origin", "dest")]
# Words in the name of a column of ids that do not say what kind of node it holds.
FILLER_WORDS = {"id", "idx", "index", "node", "name", "key", "no", "unnamed"}
LABEL_NAMES = ("label", "labels", "target", "class")
PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "dev": 1, "test": 2, "testing": 2}


def stem(name: str) -> list[str]:
    """The words of a column's name that say what it holds: `user` for `userId`."""
    return [word for word in name_words(name) if word not in FILLER_WORDS and not word.isdecimal()]


def named_ends(sheet: Sheet) -> list[tuple[int, int]]:
    """The pairs of columns with the usual names of ends, such as `~from` and `~to` or `src_id` and `dst_id`."""
    stems = [stem(name) for name in sheet.names]
    pairs = [
        (one, other)
        for names in (*END_NAMES, *MORE_END_NAMES)
        for one, other in product(
            *([column for column, words in enumerate(stems) if words == [name]] for name in names)
        )
    ]
    return sorted(pairs, key=lambda pair: sum(len(name_words(sheet.names[end])) for end in pair))
