"""Run the GPU tests and a short GPU benchmark, on generated graphs alone, and write the results as a Markdown table.

It keeps to ten minutes: a row that fails is reported as failed, and rows that would start too late are left out.
`--device sim --scale 0.01` rehearses it on the tests' simulated GPU, whose times mean nothing.
"""

import argparse
import logging
import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))  # The package need not be installed.

import numpy as np
import pandas as pd
import torch
from benchmarks import networks, sampling
from benchmarks.harness import HEADER, Case, Timing, clock, compare, csr, gdyn_fit, load
from benchmarks.propagation import lp_case, plain_rp, rp_case
from benchmarks.scale import steady_step

import lightning_gdyn

TEST_SECONDS, LAST_START_SECONDS = 180, 420
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = ["soup", "bread", "oven", "striker", "penalty", "referee", "galaxy", "comet", "telescope", "orbit"]
# Nodes, edges and classes.
SHAPES = {"cora": (2708, 5278, 7), "arxiv": (169_343, 1_166_243, 40), "products": (2_449_029, 61_859_140, 47)}


class UnavailableError(Exception):
    """This machine lacks what a row needs."""


def shaped(name: str, scale: float, train_fraction: float = 0.54) -> str:
    nodes, edges, classes = SHAPES[name]
    sizes = (
        f"--data.nodes {max(500, round(scale * nodes))} --data.edges {round(scale * edges)} --data.classes {classes}"
    )
    return f"--data benchmarks.shapes.Shaped {sizes} --data.train_fraction {train_fraction}"


def product(graph: str, width: int, bagged: bool, device: str) -> Timing:
    """One product with the adjacency, by `embedding_bag` or else by PyTorch's CSR tensor."""
    matrix = csr(load(graph), device)
    x = torch.rand(len(matrix), width, generator=torch.Generator().manual_seed(0)).to(device)
    parts = {"offsets": matrix.crow_indices(), "per_sample_weights": matrix.values(), "include_last_offset": True}
    for repeat in range(21):
        if repeat == 1:
            start = clock(device)
        result = torch.embedding_bag(x, matrix.col_indices(), **parts)[0] if bagged else matrix @ x
    return Timing((clock(device) - start) / 20, result[:50].cpu().numpy())


def tables(graph: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The edges, and the nodes with a tenth of their labels."""
    data = load(graph)
    edges = pd.DataFrame(np.stack(data.graph.edges.incoming.nonzero(), 1), columns=["source", "target"])
    nodes = pd.DataFrame({"id": range(len(data.labels)), "label": [f"class {each}" for each in data.labels]})
    return edges, nodes.assign(label=nodes["label"].where(nodes.index % 10 == 0))


def labelling(graph: str, new_node: bool, device: str) -> Timing:
    """`label` on frames, or `predict_new` for one node with five edges."""
    edges, nodes = tables(graph)
    with tempfile.TemporaryDirectory() as scratch:
        start = clock(device)
        table = lightning_gdyn.label(edges, nodes, accelerator=device, default_root_dir=scratch)
        if not new_node:
            return Timing(clock(device) - start)
        model = lightning_gdyn.load(table.attrs["folder"], accelerator=device)
    node, links = pd.DataFrame({"id": ["new"]}), pd.DataFrame({"source": "new", "target": range(5)})
    model.predict_new(node, links)
    start = clock(device)
    model.predict_new(node, links)
    return Timing(clock(device) - start)


def reporting(graph: str, device: str) -> Timing:
    edges, nodes = tables(graph)
    with tempfile.TemporaryDirectory() as scratch:
        start, report = clock(device), Path(scratch, "report.html")
        lightning_gdyn.label(edges, nodes, accelerator=device, report=report, save=False)
        assert "</html>" in report.read_text(encoding="utf-8"), "The report is cut short."
    return Timing(clock(device) - start)


def suggesting(graph: str, device: str) -> Timing:
    (edges, nodes), start = tables(graph), clock(device)
    chosen = lightning_gdyn.suggest(edges, nodes, count=20, accelerator=device)
    return Timing(clock(device) - start, len(chosen))


def reading_text(graph: str, device: str) -> Timing:
    """`label` with a text model, if that has been downloaded."""
    try:
        import sentence_transformers  # noqa: F401
        from huggingface_hub import hf_hub_download

        model = str(Path(hf_hub_download(TEXT_MODEL, "modules.json", local_files_only=True)).parent)
    except (ImportError, OSError) as error:
        raise UnavailableError(f"it needs the text extra, and {TEXT_MODEL} in the cache") from error
    (edges, nodes), rng = tables(graph), np.random.default_rng(0)
    nodes["title"] = [" and ".join(words) for words in rng.choice(WORDS, (len(nodes), 4))]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"], start = scratch, clock(device)  # No text has been read before.
        lightning_gdyn.label(edges, nodes, text_model=model, accelerator=device, save=False)
    return Timing(clock(device) - start)


def sampled_epoch(model: str, graph: str, device: str) -> Timing:
    return Timing(
        gdyn_fit(f"{sampling.MODELS[model]} {graph} {sampling.SAMPLED} --trainer.max_epochs 1", device)["seconds"]
    )


def cases(scale: float) -> list[Case]:
    """The most telling come first. The peer of a whole call is the same call on this machine's CPU."""
    cora, arxiv, products = shaped("cora", min(1, 20 * scale)), shaped("arxiv", scale), shaped("products", scale, 0.08)
    networks.GRAPHS["cora-shape"], networks.GRAPHS["arxiv-shape"] = (cora, 64, 2, 200), (arxiv, 256, 3, 30)

    def blend(device: str) -> Timing:
        metrics = gdyn_fit(f"--model Blend {shaped('arxiv', scale / 4)}", device)
        return Timing(metrics["seconds"], metrics["val"])

    def against_cpu(name: str, unit: str, side) -> Case:
        return Case(name, unit, side, lambda _: side("cpu"), tolerance=5e-3, repeats=1)

    rows = [
        rp_case("rp-step-arxiv-shape", arxiv, 7, 0.5, 60, stepwise=True),
        rp_case("rp-fit-arxiv-shape", arxiv, 7, 0.5, 60, stepwise=False),
        lp_case("lp-step-arxiv-shape", arxiv, 200),
        *(networks.network_case("GCN", name) for name in ("cora-shape", "arxiv-shape")),
        against_cpu("blend-quarter-of-arxiv-shape", "fit", blend),
        against_cpu("label-quarter-of-arxiv-shape", "call", partial(labelling, shaped("arxiv", scale / 4), False)),
        Case("predict-new", "node", partial(labelling, cora, True), repeats=1),
        Case("label-with-report-cora-shape", "call", partial(reporting, cora), repeats=1),
        against_cpu("suggest-quarter-of-arxiv-shape", "call", partial(suggesting, shaped("arxiv", scale / 4))),
        Case("label-with-text-model-cora-shape", "call", partial(reading_text, cora), repeats=1),
        *(
            against_cpu(f"sampled-{name}-arxiv-shape", "epoch", partial(sampled_epoch, name, arxiv))
            for name in sampling.MODELS
        ),
        *(
            Case(f"bag-against-csr-{width}", "product", *(partial(product, arxiv, width, bag) for bag in (True, False)))
            for width in (1, 8, 40, 256)
        ),
        Case(
            "rp-step-products-shape",
            "step",
            partial(steady_step, products, 8, 4, 12),
            partial(plain_rp, products, 8, 4, 12),
        ),
    ]
    for row in rows:
        row.tolerance = max(row.tolerance, 1e-3)  # A GPU adds in another order.
    return rows


def tests(simulated: bool) -> str:
    """Pytest's last line. Its failures are printed."""
    command = [sys.executable, "-m", "pytest", "-m", "gpu", "--tb=short", *["-p", "tests.simulated_gpu"] * simulated]
    try:
        printed = subprocess.run(
            command, cwd=ROOT, capture_output=True, text=True, timeout=None if simulated else TEST_SECONDS
        ).stdout
    except subprocess.TimeoutExpired:
        return f"not finished in {TEST_SECONDS} s"
    print(printed, flush=True)
    return printed.strip().splitlines()[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu.md"), help="the file to write")
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda", "sim"])
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the graphs")
    logging.getLogger("lightning_gdyn").setLevel(logging.ERROR)
    args, start = parser.parse_args(), time.monotonic()
    # Each side runs in a forked process, which cannot use a GPU that this one has touched.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    if args.device == "cuda" and not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} sees no GPU.")
    naming = "import torch; print(torch.cuda.get_device_name() if torch.cuda.is_available() else 'No GPU')"
    card = subprocess.check_output([sys.executable, "-c", naming], text=True).strip()
    lines = [
        f"{card}, torch {torch.__version__}, on {args.device}. GPU tests: {tests(args.device == 'sim')}.",
        "",
        HEADER,
    ]
    if args.device == "sim":
        from tests.simulated_gpu import install

        install()
    for case in cases(args.scale):
        try:
            late = args.device != "sim" and time.monotonic() - start > LAST_START_SECONDS
            lines.append(f"| {case.name} | left out for time |" if late else compare(case, args.device, 1))
        except UnavailableError as error:
            lines.append(f"| {case.name} | left out, as {error} |")
        except Exception as error:
            lines.append(f"| {case.name} | failed: {' '.join(repr(error).split())[:300]} |")
        print(lines[-1], flush=True)
        args.out.write_text("\n".join(lines) + "\n")
    sys.exit(any(re.search(r"failed|\d errors?\b|not finished", line) for line in lines))


if __name__ == "__main__":
    main()
