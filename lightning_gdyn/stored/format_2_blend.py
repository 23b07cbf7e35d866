"""A blend's state in format 2, as format 3 holds it.

That format named descriptors by strings such as `text/smooth:8`. It held what every node had sent, and not the graph,
so all those messages become originals.
"""

import re
from typing import Any

from torch import Tensor

from lightning_gdyn import features
from lightning_gdyn.estimators.blend.estimator import BUILT_IN
from lightning_gdyn.estimators.blend.recipes import linear
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.members import Boosting, KernelRidge, LabelSpreading, Member, StoppedRP
from lightning_gdyn.estimators.members.boosting import packed
from lightning_gdyn.features import Descriptor
from lightning_gdyn.features.kinds import KINDS, WIDE_KINDS
from lightning_gdyn.graph import Adjacency
from lightning_gdyn.graph.recording import Key, Recording
from lightning_gdyn.kernels import DegreeScaled, Kernel, Matern, Metapath, SharedWalks
from lightning_gdyn.settings import PACKAGE, describe
from lightning_gdyn.stored.neighbor_mean import NeighborMean

LATER = ", a hop later"


def blend_state(state: State, header: State) -> State:
    """From the `state` in a checkpoint with this `header`."""
    predictor = state["predictor"]["fields"]
    memory, settings = predictor["memory"]["fields"], header["config"]["model"]["init_args"]
    migration = _Migration(memory, header)
    members = [
        migration.member(number, each["class"], each["fields"]) for number, each in enumerate(predictor["members"])
    ]
    return {
        "members": members,
        "stack": predictor["stack"]["fields"],
        "coding": predictor["coding"]["fields"],
        "task": state["task"],
        "recording": migration.recording.state(),
        "connected": predictor["connected"],
        "train": None,
        "columns": predictor["columns"],
        "weight_unit": memory["weight_unit"],
        "seed": settings.get("seed") or 0,
        "scores": state["scores"],
        "held_out": {"nodes": state["held_out_nodes"], "scores": state["held_out_scores"]},
        "reports": [report["fields"] for report in state["members"]],
        "failed": [],
        "left_out": state["left_out"],
    }


class _Migration:
    """Builds each member's settings, and files the constants and states that it reads under today's keys."""

    def __init__(self, memory: State, header: State) -> None:
        self.constants, self.states, self.header = memory["constants"], memory["states"], header
        self.relations, self.components = [*map(_relation, memory["ways"])], memory["directions"]
        self.recording = Recording({KINDS: memory["groups"]})
        for way in memory["ways"] or ["both"]:
            self._state(f"degrees {way}", (_relation(way).mean, "degrees"))
        for way in memory["ways"]:
            self._state(f"PageRank {way}", (features.Centrality(self.relations), _relation(way)))
        for kind in memory["groups"]:
            self._constant(f"origin of {kind}", (kind, "origin"))
            self._constant(f"moments of {kind} values", (features.Standardized(kind), "moments"))
        self._constant("rarity", (features.Bag("words"), "rarity"))
        self._state("labels", ("labels", 32))
        self._state("eigenvectors", (features.Position(self.components // 2), "eigenvectors"))

    def member(self, number: int, kind: str, saved: State) -> State:
        member, learned = {
            "Boosting": self._trees,
            "KernelSum": self._ridge,
            "LabelWalk": self._labels,
            "ResidualWalk": self._residual_walk,
            "ResidualWords": self._residual_words,
            "Listed": self._listed,
        }[kind]((number,), saved)
        return {"name": saved["name"], "key": number, "settings": describe(member), "learned": learned}

    def _trees(self, key: Key, saved: State) -> tuple[Member, State]:
        settings = {
            name: saved[name] for name in ("name", "rounds", "learning_rate", "leaves", "most_rows", "most_bags")
        }
        learned = {"bags": [[*map(packed, bag)] for bag in saved["bags"]], "start": saved["start"]}
        return Boosting(self._joined(saved["blocks"]), **settings), learned

    def _ridge(self, key: Key, saved: State) -> tuple[Member, State]:
        terms = [each["fields"] for each in saved["terms"]]
        kernels = [
            self._kernel((*key, number), each["class"], each["fields"]) for number, each in enumerate(saved["terms"])
        ]
        settings = {name: saved[name] for name in ("name", "landmarks", "most_rows", "noise")}
        labels, weights = any("labels" in kernel.reads for kernel in kernels), [term["weight"] for term in terms]
        return KernelRidge(kernels, labels=labels, weights=weights, **settings), {"coefficients": saved["coefficients"]}

    def _kernel(self, key: Key, kind: str, saved: State) -> Kernel:
        inputs = saved["inputs"]
        if kind == "SharedWalks":
            kernel = SharedWalks([*map(_relation, inputs)])
            self._walk(f"shared walks {inputs}", key)
            self._walk(f"probes {inputs}", (kernel.scales,))
            return kernel
        self.recording.originals[key] = saved["points" if kind == "Matern" else "coefficients"]
        if kind == "Matern":
            return Matern(gamma=1.0, hops=0, features=features.Rescaled(self._joined(inputs), saved["scales"].tolist()))
        return linear(features.Bag(inputs[0]) if kind == "Overlap" else self._joined(inputs))

    def _labels(self, key: Key, saved: State) -> tuple[Member, State]:
        ways, divisor = saved["path"], saved["divisor"]
        path, repeats = ([*map(_relation, ways)], 1) if len({*ways}) > 1 else ([_relation(ways[0])], len(ways))
        self._walk(saved["name"].removesuffix(f", by {divisor}"), ("labels along", *path, repeats))
        return LabelSpreading(saved["name"], path, repeats, divisors=[divisor], damping=saved["damping"]), {}

    def _residual_walk(self, key: Key, saved: State) -> tuple[Member, State]:
        """Its coefficients had a column of ones, and under averaging the degrees' scales."""
        kernel, divisor = Metapath([*map(_relation, saved["path"])]), saved["divisor"]
        self._walk(saved["name"].removesuffix(f", by {divisor}"), key, slice(-1))
        coefficients = saved["coefficients"][:, :-1]
        if saved["averaging"]:
            coefficients = coefficients * (self.states["degrees both"][saved["nodes"]] + 1).sqrt()
        settings = saved["name"], saved["steps"], [divisor], saved["damping"]
        return StoppedRP(DegreeScaled(kernel) if saved["averaging"] else kernel, *settings), {
            "coefficients": coefficients
        }

    def _residual_words(self, key: Key, saved: State) -> tuple[Member, State]:
        self.recording.originals[key] = saved["word_scores"]
        member = StoppedRP(linear(features.Bag(saved["kind"])), saved["name"], saved["steps"])
        return member, {"coefficients": saved["coefficients"]}

    def _listed(self, key: Key, saved: State) -> tuple[Member, State]:
        settings, record = self.header["config"]["model"]["init_args"], self.header["provenance"].get("nodes")
        networks = [name for name in dict.fromkeys(settings.get("methods") or ()) if name not in BUILT_IN]
        given: list[Any] = [
            *(settings.get("members") or ()),
            *({"class_path": f"{PACKAGE}.models.{name}"} for name in networks),
        ]
        self._state(saved["name"], key)
        learned = {}
        if saved["stops_on_validation"] and record:
            learned = {"nodes": record["val"], "labels": record["labels"][len(record["train"]) :]}
        # The estimator stays a description, since building a network would import Lightning.
        return NeighborMean(given[saved["place"]], saved["name"], saved["place"]), learned

    def _joined(self, names: list[str]) -> Descriptor:
        return features.Joined([*map(self._descriptor, names)])

    def _descriptor(self, name: str) -> Descriptor:
        found = self._named(name)
        self._constant(f"moments of {name}", (found, "moments"))
        self._state(name, (found,))
        return found

    def _named(self, name: str) -> Descriptor:
        if leading := re.fullmatch(r"(.*):(\d+)", name):
            return features.Leading(self._descriptor(leading[1]), int(leading[2]))
        (start, _, change), apart = name.partition("/"), self.relations[1:] or self.relations
        if start == "labels":
            if change == "gated":
                self._descriptor("numbers")
            self._state("labels near", (features.TwoHopLabels(), 1))
            self._state("labels gated", (features.GatedLabels(), 1))
            return {"far": features.TwoHopLabels(), "gated": features.GatedLabels()}.get(
                change, features.NeighborLabels(apart)
            )
        if not change:
            return self._start(start)
        own = self._descriptor(start)
        if change == "means" or change.isdigit():
            return features.NeighborMeans(own, apart if change == "means" else [self.relations[int(change)]])
        found, state, hop = {
            "far": (features.TwoHopMeans(own), f"{start} near", 1),
            "extremes": (features.NeighborExtremes(own, 1 if start == "structure" else None), "degree", 0),
            "smooth": (features.Propagated(own), f"{start} after a hop", 1),
            "diffused": (features.Diffused(own), f"{start} diffusing", 0),
        }[change]
        self._state(state, (found, hop))
        return found

    def _start(self, name: Any) -> Descriptor:
        found: Descriptor
        if name in WIDE_KINDS:
            found, constants = (
                features.Components(name, self.components),
                {each: f"{each} of {name}" for each in ("directions", "centre")},
            )
        else:
            found, constants = {
                "numbers": (features.NormalScores(), {"quantiles": "quantiles", "order": "order of numbers"}),
                "values": (features.Standardized(), {}),
                "levels": (features.CommonCategories(), {"columns": "levels"}),
                "structure": (features.Centrality(self.relations), {}),
                "position": (features.Position(self.components // 2), {}),
            }[name]
        for new, old in constants.items():
            self._constant(old, (found, new))
        return found

    def _walk(self, name: str, key: Key, columns: slice = slice(None)) -> None:
        for hop, old in enumerate((name, name + LATER)):
            self._state(old, (*key, hop), columns)

    def _state(self, name: str, key: Key, columns: slice = slice(None)) -> None:
        if name in self.states:
            state: Tensor = self.states[name]
            self.recording.originals[key] = state[:, columns].contiguous()

    def _constant(self, name: str, key: Key) -> None:
        if name in self.constants:
            self.recording.statistics[key] = self.constants[name]


def _relation(way: Any) -> Adjacency:
    return Adjacency(edge_type=way.removeprefix("type ")) if way.startswith("type ") else Adjacency(direction=way)
