"""Set RP's own stop beside ten times as many steps: `python scripts/check_stopping.py [--kernel NAME] [PATTERN ...]`.

It fails unless each stop is within half a validation point, or one node, of the best of the longer fit. No test label
is read. The graphs are read from $GDYN_DATA.
"""

import argparse
import fnmatch
import logging
from functools import partial

from lightning_gdyn import OGB, RP, Actor, Amazon, Coauthor, Heterophilous, Planetoid, WebKB, fit, kernels

BENCHMARKS = {
    WebKB: ("texas", "cornell", "wisconsin"),
    Planetoid: ("Cora", "CiteSeer", "PubMed"),
    Heterophilous: ("minesweeper", "tolokers"),
    Amazon: ("Photo", "Computers"),
    Coauthor: ("CS", "Physics"),
    OGB: ("ogbn-arxiv",),
}
GRAPHS = {"Actor": Actor, **{name: partial(source, name) for source, names in BENCHMARKS.items() for name in names}}
ALLOWED_LOSS = 0.005


def holds(name: str, kernel: kernels.Kernel) -> bool:
    """Print the graph's row."""
    data = GRAPHS[name]()
    run = partial(fit, data=data, save=False, test=False, enable_progress_bar=False)
    stopped = run(RP(kernel)).model.progress
    longer = run(RP(kernel, steps=10 * stopped.step)).model.progress
    close = round(longer.best_score - stopped.best_score - max(ALLOWED_LOSS, 1 / len(data.val)), 9) <= 0
    bests = " | ".join(f"{100 * each.best_score:.2f} at {each.best_step:,}" for each in (stopped, longer))
    print(f"| {name} | {stopped.step:,} | {bests} | {'yes' if close else 'NO'} |", flush=True)
    return close


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'C*'; by default every graph")
    parser.add_argument("--kernel", default="AdjacencyPower", choices=["AdjacencyPower", "Gaussian"])
    args = parser.parse_args()
    names = [name for name in GRAPHS if any(fnmatch.fnmatch(name, pattern) for pattern in args.patterns)]
    if not names:
        parser.error(f"No graph matches. Choose among: {', '.join(GRAPHS)}.")
    logging.getLogger("lightning_gdyn").setLevel(logging.ERROR)
    print("| Graph | Stops at | Best | Best of ten times as many | Holds |\n|---|--:|--:|--:|---|")
    if missed := [name for name in names if not holds(name, getattr(kernels, args.kernel)())]:
        raise SystemExit(f"RP stopped too soon on {', '.join(missed)}.")


if __name__ == "__main__":
    main()
