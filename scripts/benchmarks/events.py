"""`gdyn label` on tasks that come as several tables: in scripts/, `python -m benchmarks.events [TASK ...]`.

The tasks are the folders under $GDYN_DATA/several-tables, and scores are on their hidden labels. The case of reading a
log beside DuckDB is run by `python scripts/benchmark.py read-events-20m`.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import platformdirs
import pyarrow as pa
from sklearn.metrics import average_precision_score, r2_score, roc_auc_score

from benchmarks.harness import Case, Timing
from lightning_gdyn import label
from lightning_gdyn.files import replacing
from lightning_gdyn.sources import Tables

NODES, ROWS = 1_000_000, 20_000_000


def large_log() -> tuple[Path, Path]:
    """Payments with an amount and a time. Their 500 MB are written once, to the user's cache folder."""
    folder, rng = platformdirs.user_cache_path("lightning-gdyn") / "benchmark", np.random.default_rng(0)
    edges, nodes = folder / "payments.parquet", folder / "accounts.parquet"
    if not nodes.exists():
        source, target, seconds = (rng.integers(high, size=ROWS) for high in (NODES, NODES, 10**7))
        columns = {"source": source, "target": target, "amount": rng.lognormal(size=ROWS), "at": seconds.view("M8[s]")}
        with replacing(edges) as draft:
            pd.DataFrame(columns).to_parquet(draft)
        with replacing(nodes) as draft:
            pd.DataFrame({"id": range(NODES), "label": rng.choice(np.array(["a", "b", None]), NODES)}).to_parquet(draft)
    return edges, nodes


def read_log(device: str) -> Timing:
    pa.set_cpu_count(1)
    data, start = Tables(*large_log(), directed=True), time.process_time()
    data.source.graph.host_features()
    return Timing(time.process_time() - start)


def group_log(device: str) -> Timing:
    """The same statistics of each end, and the distinct pairs, as Parquet files."""
    import duckdb

    log = duckdb.connect(config={"threads": 1}).read_parquet(str(large_log()[0]))
    names = ("avg", "min", "max", "stddev_pop")
    statistics = ", ".join(f"{name}({column})" for column in ("amount", 'epoch("at")') for name in names)
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        log.aggregate("source, target, count(*)").to_parquet(f"{folder}/pairs.parquet")
        for end in ("source", "target"):
            log.aggregate(f"{end}, count(*), sum(amount), {statistics}").to_parquet(f"{folder}/{end}.parquet")
        return Timing(time.process_time() - start)


CASES = [Case("read-events-20m", "read", read_log, group_log, repeats=1)]


def scores(folder: Path, seed: int) -> dict[str, float]:
    options = json.loads((folder / "task.json").read_text())["options"]
    options |= {role: [folder / name for name in options[role]] for role in ("edges", "nodes")}
    start, table = time.process_time(), label(**options, save=False, seed=seed)
    seconds, hidden = time.process_time() - start, pd.read_parquet(folder / "hidden.parquet")
    rows, truth = table.set_index("id").loc[hidden["id"]], hidden["label"]
    if (positive := table.attrs["positive"]) is None:
        return {"R²": 100 * r2_score(truth, rows["prediction"]), "CPU seconds": seconds}
    found = truth == positive, rows[f"probability_{positive}"]
    ranks = {"ROC-AUC": 100 * roc_auc_score(*found), "average precision": 100 * average_precision_score(*found)}
    return ranks | {"CPU seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help="by default all")
    parser.add_argument("--seed", type=int, default=0)
    args, folder = parser.parse_args(), Path(os.environ["GDYN_DATA"]) / "several-tables"
    for task in args.tasks or sorted(path.parent.name for path in folder.glob("*/task.json")):
        found = scores(folder / task, args.seed)
        print(f"{task}: {', '.join(f'{name} {value:.2f}' for name, value in found.items())}", flush=True)


if __name__ == "__main__":
    main()
