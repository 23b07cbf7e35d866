"""The methods worth trying on a graph, the likeliest to pay first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from lightning_gdyn.kernels import AdjacencyPower, Cosine, Gaussian, Kernel, Neighborhoods
from lightning_gdyn.kernels.neighborhoods import MAX_COLUMNS
from lightning_gdyn.models import APPNP, GCN, LP, PMLP, RP, GraphModel, TrainedModel
from lightning_gdyn.workflows.label.costs import Costs

FAMILIES = ("RP", "LP", "GCN", "APPNP", "PMLP")
# Among methods that validation cannot tell apart, this one is most often the best.
FAVOURITE = "RP, 8 hops"
PATIENCE = 40
# Past this many nodes, a kernel between features takes its low-rank form.
WHOLE_KERNEL_NODES, RANK = 12_000, 1024


@dataclass(frozen=True)
class Method:
    """A model, the most steps that it may take, and the seconds that a fit of so many should take."""

    name: str
    model: GraphModel
    steps: int
    seconds: float

    @property
    def family(self) -> str:
        return type(self.model).__name__


def candidates(costs: Costs, fit_seconds: float) -> Iterator[Method]:
    """Each takes the most steps that keep a fit within `fit_seconds`, or else the fewest that are of use."""

    def method(name: str, model: GraphModel, choices: tuple[int, ...], seconds: Callable[[int], float]) -> Method:
        steps = next((steps for steps in choices if seconds(steps) <= fit_seconds), choices[-1])
        model = model if isinstance(model, TrainedModel) else model.with_settings(steps=steps)
        return Method(name, model, steps, seconds(steps))

    def rp(name: str, kernel: Kernel, choices: tuple[int, ...], seconds: Callable[[int], float]) -> Method:
        return method(f"RP, {name}", RP(kernel), choices, seconds)

    def power(hops: int) -> Method:
        return rp(f"{hops} hops", AdjacencyPower(hops), (128, 32, 16, 8, 4), partial(costs.rp, hops=hops))

    def cosine(hops: int) -> Method:
        name = f"features over {hops} hops" if hops else "features alone"
        seconds = partial(costs.rp, hops=2 * hops, middle=2 * costs.transform(costs.width))
        return rp(name, Cosine(hops=hops), (400, 100, 25, 8), seconds)

    def neighborhoods() -> Method:
        rank = RANK if costs.nodes > WHOLE_KERNEL_NODES else None
        columns = 7 * (min(costs.features, MAX_COLUMNS) + 1) + 2 * costs.width
        seconds = partial(costs.neighborhoods, columns=columns, rank=rank)
        return rp("neighbourhoods", Gaussian(hops=0, rank=rank, features=Neighborhoods()), (4000, 1000, 250), seconds)

    def network(model: TrainedModel, wide_hops: int, narrow_hops: int, share: float = 1) -> Method:
        hidden = model.network.hidden
        seconds = partial(costs.network, hidden=hidden, wide_hops=wide_hops, narrow_hops=narrow_hops, share=share)
        return method(type(model).__name__, model, (200, 100, 50), seconds)

    # Wide sparse features, such as words, are easy to overfit.
    dropout, decay = (0.5, 5e-3) if costs.sparse else (0.0, 5e-4)
    yield power(4)
    if costs.features:
        yield cosine(2)
        yield neighborhoods()
        yield network(APPNP(patience=PATIENCE, input_dropout=dropout, weight_decay=decay), 0, 10)
        yield network(PMLP(patience=PATIENCE), 0, 0, costs.labels / costs.nodes)
    yield power(8)
    yield method("LP", LP(), (30, 10), costs.lp)
    yield power(2)
    if costs.features:
        yield network(GCN(patience=PATIENCE, input_dropout=dropout, weight_decay=decay), 1, 1)
        yield cosine(4)
        yield cosine(0)
    yield power(12)
