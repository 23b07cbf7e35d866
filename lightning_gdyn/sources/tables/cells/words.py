"""Counting the words of texts, in any script."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from scipy.sparse import csr_array

from lightning_gdyn.sources.tables.cells.sheet import folded

# Scripts that put no spaces between words. Their characters and pairs of characters serve as words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# A run of those; a word with its accents and vowel signs, `c++` and `c#` included; or an emoji.
TOKEN = regex.compile(rf"([{UNSPACED}]+)|([[\w]--[{UNSPACED}]]+(?:\+\+|#(?!\w))?|\p{{So}})", regex.V1)


def count_words(texts: pa.Array) -> tuple[csr_array, list[str]]:
    """How often each text holds each word, [texts, words]; and the words, in lower case and sorted.

    Arrow cuts the texts at spaces, so that Python only looks at each distinct piece once.
    """
    split = pc.utf8_split_whitespace(texts)
    pieces = split.flatten().dictionary_encode()
    words_of_piece = [_words(piece) for piece in pieces.dictionary.to_pylist()]
    words = sorted({word for some in words_of_piece for word in some})
    numbers = {word: number for number, word in enumerate(words)}
    in_piece = _counts(
        np.array([numbers[word] for some in words_of_piece for word in some], np.int32),
        np.cumsum([0, *map(len, words_of_piece)], dtype=np.int32),
        len(words),
    )
    counts = _counts(pieces.indices.to_numpy(), split.offsets.to_numpy(), len(words_of_piece)) @ in_piece
    counts.sort_indices()
    return counts, words


def _words(piece: str) -> list[str]:
    if piece.isascii() and piece.isalnum():
        return [piece.lower()]
    found = []
    for run, word in TOKEN.findall(folded(piece)):
        found += [word] if word else [*run, *(run[start : start + 2] for start in range(len(run) - 1))]
    return found


def _counts(items: np.ndarray, starts: np.ndarray, width: int) -> csr_array:
    return csr_array((np.ones(len(items), np.float32), items, starts), (len(starts) - 1, width))
