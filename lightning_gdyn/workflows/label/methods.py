"""The methods worth trying on a graph, the likeliest to pay first."""

from collections.abc import Iterator
from dataclasses import dataclass

from lightning_gdyn.graph import Adjacency
from lightning_gdyn.kernels import AdjacencyPower, Cosine, Gaussian, Neighborhoods
from lightning_gdyn.models import APPNP, GCN, LP, PMLP, RP, GraphModel
from lightning_gdyn.workflows.label.costs import Costs

FAMILIES = ("RP", "LP", "GCN", "APPNP", "PMLP")
EPOCHS, PATIENCE, HIDDEN = 200, 40, 64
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
    """Methods that work with few steps are cut short where a fit would take over `fit_seconds`."""

    def power(hops: int, adjacency: Adjacency = Adjacency()) -> Method:
        steps = next((steps for steps in (128, 32, 16, 8) if costs.rp(steps, hops) <= fit_seconds), 4)
        return Method(
            f"RP, {hops} hops", RP(AdjacencyPower(hops, adjacency), steps=steps), steps, costs.rp(steps, hops)
        )

    def cosine(hops: int) -> Method:
        seconds = costs.rp(400, 2 * hops, 2 * costs.transform(costs.width))
        return Method(f"RP, cosine of features over {hops} hops", RP(Cosine(hops=hops), steps=400), 400, seconds)

    def neighborhoods(name: str, steps: int) -> Method:
        rank = RANK if costs.nodes > WHOLE_KERNEL_NODES else None
        kernel = Gaussian(hops=0, rank=rank, features=Neighborhoods())
        columns = 7 * (min(costs.features, 32) + 1) + 2 * costs.width
        seconds = costs.pairwise(steps, 0, columns, rank) + 30 * costs.hop(columns)
        return Method(name, RP(kernel, steps=steps), steps, seconds)

    def network(name: str, model: GraphModel, wide_hops: int, narrow_hops: int, share: float = 1) -> Method:
        return Method(name, model, EPOCHS, costs.network(EPOCHS, HIDDEN, wide_hops, narrow_hops, share))

    steps = 30 if costs.lp(30) <= fit_seconds else 10
    yield power(4)
    yield Method("LP", LP(steps=steps), steps, costs.lp(steps))
    if costs.features:
        yield cosine(2)
        yield neighborhoods("RP, Gaussian of neighbourhoods", 4000)
        regularised = {"input_dropout": 0.5, "weight_decay": 5e-3} if costs.sparse else {}
        yield network("APPNP", APPNP(patience=PATIENCE, **regularised), 0, 10)
    yield power(8)
    yield power(2)
    if costs.features:
        yield network("GCN", GCN(patience=PATIENCE, **regularised), 1, 1)
        yield cosine(4)
        yield cosine(0)
        yield network("PMLP", PMLP(patience=PATIENCE), 0, 0, costs.labels / costs.nodes)
