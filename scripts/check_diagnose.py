"""Set `gdyn diagnose` beside full training: `python scripts/check_diagnose.py [PATTERN ...]`.

The MLP and the GCN are trained with their defaults, from other seeds than the diagnosis uses, and scored on the test
nodes. A graph without features gives them one-hot ones, and no weight decay, which would erase those weights.
Real graphs are read from $GDYN_DATA.
"""

import argparse
import fnmatch
import os
import statistics
from functools import partial
from pathlib import Path

from lightning_gdyn import GCN, MLP, OGB, SBM, Actor, Amazon, Coauthor, Heterophilous, Planetoid, Tables, WebKB, fit
from lightning_gdyn.workflows.diagnose import diagnose
from lightning_gdyn.workflows.diagnosis import MARGIN

TABLES = Path(os.environ.get("GDYN_DATA", "."), "tables")
BENCHMARKS = {
    Planetoid: ("Cora", "CiteSeer", "PubMed"),
    Amazon: ("Photo", "Computers"),
    Coauthor: ("CS", "Physics"),
    Heterophilous: ("minesweeper", "tolokers"),
    WebKB: ("texas", "cornell", "wisconsin"),
    OGB: ("ogbn-arxiv",),
}
FILES = {
    "cora-linqs": ("cora.cites", "cora.content"),
    "lastfm-asia": ("lastfm_asia_edges.csv", "lastfm_asia_target.csv"),
    "blogcatalog": ("edges.csv", "group-edges.csv"),
}
GRAPHS = {
    **{name: partial(source, name) for source, names in BENCHMARKS.items() for name in names},
    "Actor": Actor,
    **{name: partial(Tables, *(TABLES / name / file for file in files)) for name, files in FILES.items()},
    **{f"SBM {tenths / 10}": partial(SBM, tenths / 10) for tenths in range(11)},
}
# The verdict must agree with a gap of more points than this.
CLEAR_GAP = 2


def row(name: str, seeds: int, max_epochs: int) -> str:
    data = GRAPHS[name]()
    diagnosis = diagnose(data)
    options = {}
    if not data.source.features:
        data, options = data.with_settings(features="identity"), {"weight_decay": 0}
    mlp, gcn = (
        statistics.mean(
            100 * fit(model(**options), data, seed=seed, save=False, max_epochs=max_epochs).metrics["test"]
            for seed in range(1, seeds + 1)
        )
        for model in (MLP, GCN)
    )
    edges_help = diagnosis.gain > MARGIN
    agrees = "" if abs(gcn - mlp) <= CLEAR_GAP else "yes" if edges_help == (gcn > mlp) else "NO"
    verdict = f"{'help' if edges_help else 'do not'} ({diagnosis.gain:+.1f})"
    return f"| {name} | {verdict} | {mlp:.1f} | {gcn:.1f} | {agrees} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'SBM*'; by default every graph")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--max_epochs", type=int, default=-1, help="by default validation decides")
    args = parser.parse_args()
    print("| Graph | The edges (gain) | MLP | GCN | Agrees |\n|---|---|--:|--:|---|")
    for name in GRAPHS:
        if any(fnmatch.fnmatch(name, pattern) for pattern in args.patterns):
            print(row(name, args.seeds, args.max_epochs), flush=True)


if __name__ == "__main__":
    main()
