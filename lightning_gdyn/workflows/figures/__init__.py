"""`gdyn figure`: the papers' figures, each as a picture and a table."""

import logging

from lightning_gdyn.errors import require
from lightning_gdyn.runtime.devices import choose_device, device_sentence
from lightning_gdyn.runtime.parser import OneLineParser
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.workflows.figures.ablations import Ablations
from lightning_gdyn.workflows.figures.alignment import Alignment
from lightning_gdyn.workflows.figures.extrapolation import Extrapolation
from lightning_gdyn.workflows.figures.figure import PaperFigure
from lightning_gdyn.workflows.figures.gcn_beside_rp import GCNBesideRP
from lightning_gdyn.workflows.figures.learning_curves import LearningCurves
from lightning_gdyn.workflows.figures.ntk_matrix import NTKMatrix

__all__ = ["Ablations", "Alignment", "Extrapolation", "GCNBesideRP", "LearningCurves", "NTKMatrix", "PaperFigure"]

log = logging.getLogger(__name__)

FIGURES: tuple[type[PaperFigure], ...] = (GCNBesideRP, LearningCurves, Alignment, NTKMatrix, Extrapolation, Ablations)


def command(name: str, args: list[str]) -> None:
    """Draw the figure that the first argument names."""
    figures = {figure.name: figure for figure in FIGURES}
    summaries = {key: str(figure.__doc__).splitlines()[0] for key, figure in figures.items()}
    if args[:1] in (["-h"], ["--help"]):
        listing = "\n".join(f"  {key:17}{summary}" for key, summary in summaries.items())
        print(f"usage: gdyn {name} NAME [options]\n\n{listing}\n\ngdyn {name} NAME --help lists its options.")
        return
    require(args and args[0] in figures, f"Name a figure first, one of: {', '.join(figures)}.")
    parser = OneLineParser(prog=f"gdyn {name} {args[0]}", description=summaries[args[0]])
    parser.add_argument("--out", default="figures", help="The folder for the PNG and the CSV.")
    parser.add_class_arguments(figures[args[0]], as_group=False, instantiate=False)
    options = vars(parser.instantiate(parser.parse_args(args[1:])))
    folder = options.pop("out")
    log.info(device_sentence(choose_device()))
    with logging_from(logging.WARNING):
        picture, table = figures[args[0]](**options).save(folder)
    log.info(f"Wrote {picture} and {table}.")
