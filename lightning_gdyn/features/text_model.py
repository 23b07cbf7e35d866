"""Text as the vectors of a pretrained model."""

import hashlib
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property, lru_cache
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import torch
from tqdm import tqdm

from lightning_gdyn.errors import GdynError, WriteError
from lightning_gdyn.files import writing
from lightning_gdyn.runtime.devices import working_device
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.settings import Value

# A batch holds about so many tokens, on a CPU and on a GPU. Texts are sorted into batches so many at a time.
CPU_TOKENS, GPU_TOKENS, SORTED_TEXTS = 1 << 10, 1 << 15, 1 << 14
# How long the hub may take to show that it can be reached.
HUB_SECONDS = 15
# Saved models hold the start of this sentence's vector, so it must never change.
PROBE, PROBE_LENGTH = "Which model reads these 7 Words?", 16


class TextModel(Value):
    """A sentence-transformers model. It runs on the job's device, and never runs code that came with it.

    Args:
        name: Its name on the Hugging Face Hub, or its folder.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def network(self) -> Any:
        """The `SentenceTransformer`, which is downloaded if need be."""
        return self._loaded[0]

    def probe(self) -> list[float]:
        """The start of one fixed sentence's vector. It tells this model from others, on any device."""
        return self.encode([PROBE])[0, :PROBE_LENGTH].tolist()

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Vectors of length 1, [texts, d]. They are kept in the user's cache, so each text is read only once."""
        network, fingerprint = self._loaded
        path = platformdirs.user_cache_path("lightning-gdyn") / f"text-{fingerprint}.sqlite"
        keys = [hashlib.sha256(text.encode(errors="replace")).digest() for text in texts]
        vectors, new = np.empty((len(texts), network.get_embedding_dimension()), np.float32), []
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(path, timeout=60)) as cache:
                cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
                for place, key in enumerate(keys):
                    if found := cache.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone():
                        vectors[place] = np.frombuffer(found[0], np.float32)
                    else:
                        new.append(place)
                for places in _read(network.to(working_device()), texts, new, vectors):
                    rows = [(keys[place], vectors[place].tobytes()) for place in places]
                    with cache:
                        cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            raise WriteError(f"Cannot use the cache {path} ({error}). Delete it, or make room for it.") from error
        return vectors

    @cached_property
    def _loaded(self) -> tuple[Any, str]:
        files = Path(self.name).rglob("*") if Path(self.name).is_absolute() else ()
        return _load(self.name, max((file.stat().st_mtime_ns for file in files), default=0))


@lru_cache(maxsize=1)
def _load(name: str, modified: int) -> tuple[Any, str]:
    """The model, and a hash of all that its vectors depend on. A folder that was `modified` is loaded anew."""
    try:
        from sentence_transformers import SentenceTransformer  # It is an extra, and slow to import.
    except ImportError as error:
        raise GdynError("--text_model needs an extra. In the project's folder, run: pip install '.[text]'") from error
    try:
        with logging_from(logging.ERROR, "sentence_transformers"), logging_from(logging.ERROR, "huggingface_hub"):
            is_local = Path(name).is_dir() or not _hub_answers(name)
            network = SentenceTransformer(name, device="cpu", trust_remote_code=False, local_files_only=is_local)
    except Exception as error:  # The hub, the files' formats and the architectures each have errors of their own.
        reason = (str(error).strip() or type(error).__name__).splitlines()[0].partition(". ")[0].rstrip(".")
        raise GdynError(
            f"Cannot load the text model {name} ({reason}). Check its name and the network, or give the folder of a "
            "sentence-transformers model."
        ) from error
    settings = network, network.max_seq_length, network.prompts.get(network.default_prompt_name)
    digest = hashlib.sha256(repr((settings, network.preprocess([PROBE])["input_ids"].tolist())).encode())
    for weights in network.parameters():
        digest.update(weights.detach().flatten().cpu().view(torch.uint8).numpy())
    return network, digest.hexdigest()[:32]


def _hub_answers(name: str) -> bool:
    """Asked once, since without a network a download would retry for minutes."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError

    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json"), timeout=HUB_SECONDS)
    except HfHubHTTPError:
        return True  # Loading will say what is wrong with the name.
    except Exception:  # The client's errors differ between its versions.
        return False
    return True


def _read(network: Any, texts: Sequence[str], places: list[int], vectors: np.ndarray) -> Iterator[list[int]]:
    """Fill in the `vectors` at these `places`, and yield the places that are done, some hundreds at a time.

    The texts of a batch have about as many tokens, so little time goes to padding.
    """
    budget = CPU_TOKENS if network.device.type == "cpu" else GPU_TOKENS
    with tqdm(desc="Reading text", total=len(places), unit="text", leave=False, delay=1, disable=None) as bar:
        for run in batched(places, SORTED_TEXTS, strict=False):
            lengths = [
                length
                for some in batched(run, 256, strict=False)
                for length in network.preprocess([texts[at] for at in some])["attention_mask"].sum(1).tolist()
            ]
            waiting, done = sorted(zip(lengths, run, strict=True), reverse=True), []
            while waiting:
                batch = [place for _, place in waiting[: max(1, budget // max(1, waiting[0][0]))]]
                vectors[batch] = network.encode(
                    [texts[at] for at in batch],
                    batch_size=len(batch),
                    normalize_embeddings=True,
                    show_progress_bar=False,
                )
                del waiting[: len(batch)]
                bar.update(len(batch))
                done += batch
                if len(done) >= 256 or not waiting:
                    yield done
                    done = []
