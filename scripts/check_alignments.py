"""Set estimated alignments beside exact ones, for a trained GCN on all of PubMed: `python scripts/check_alignments.py`.

The exact kernels are formed a block of columns at a time. PubMed is read from $GDYN_DATA.
"""

import argparse

import numpy as np
import torch

from lightning_gdyn import GCN, AdjacencyPower, Alignments, EmpiricalNTK, IdealKernel, Planetoid, View, alignments, fit

BLOCK_COLUMNS = 1024


def exact(kernels: list, view: View) -> np.ndarray:
    """The centred alignments of (NTK, labels), (NTK, graph) and (graph, labels)."""
    ones = torch.ones(len(view), 1)
    means = [kernel.bind(view, view) @ ones / len(view) for kernel in kernels]
    products = np.zeros((3, 3))
    for start in range(0, len(view), BLOCK_COLUMNS):
        part = slice(start, start + BLOCK_COLUMNS)
        columns = View(view.graph, view.rows[part], view.labels[part])
        blocks = [
            kernel.bind(view, columns).dense(ones).sub_(mean).sub_(mean[part].T - mean.mean())
            for kernel, mean in zip(kernels, means, strict=True)
        ]
        for pieces in zip(*(block.split(64) for block in blocks), strict=True):
            flat = torch.stack(pieces).flatten(1).double().numpy()
            products += flat @ flat.T
    norms = np.sqrt(products.diagonal())
    return (products / np.outer(norms, norms))[[0, 0, 1], [2, 1, 2]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    seeds = parser.parse_args().seeds
    data = Planetoid("PubMed")
    ntk = EmpiricalNTK(fit(GCN(hidden=16), data, save=False, test=False, max_epochs=100).model.network)
    view = View(data.graph, labels=torch.from_numpy(data.labels))
    truth = exact([ntk, AdjacencyPower(4), IdealKernel(data.task)], view)
    found = np.array([alignments(ntk, view, data.task, exact=False, seed=seed) for seed in range(seeds)])
    print("| Alignment | Exact | Largest error | Within 1 standard error | Within 2 |\n|---|--:|--:|--:|--:|")
    for name, value, (values, errors) in zip(Alignments._fields, truth, found.transpose(1, 2, 0), strict=True):
        misses = np.abs(values - value)
        covered = " | ".join(f"{(misses <= width * errors).mean():.0%}" for width in (1, 2))
        print(f"| `{name}` | {value:.5f} | {misses.max() / value:.2%} | {covered} |")


if __name__ == "__main__":
    main()
