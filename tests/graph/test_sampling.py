from collections import Counter
from math import comb

import pytest
import torch
from scipy.sparse import random_array
from scipy.stats import chisquare

from lightning_gdyn.graph.sampling import NeighborSampler
from lightning_gdyn.runtime import devices

LINKS = random_array((200, 200), density=0.03, format="csr", rng=0)


def sampler(device="cpu"):
    return NeighborSampler(*(torch.from_numpy(each).to(device) for each in (LINKS.indptr, LINKS.indices)))


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.mark.parametrize(("degree", "most"), [(7, 3), (5, 4), (9, 1)])
def test_every_subset_of_the_neighbours_is_equally_likely(degree, most):
    nodes = 20_000  # Each has the same neighbours.
    same = NeighborSampler(torch.arange(nodes + 1) * degree, torch.arange(degree).repeat(nodes))
    sample = same.sample(torch.arange(nodes), [most], seeded())
    subsets = Counter(map(frozenset, sample.nodes[sample.sources].view(nodes, most).tolist()))
    assert {len(subset) for subset in subsets} == {most}
    assert len(subsets) == comb(degree, most)
    assert chisquare(list(subsets.values())).pvalue > 0.001


@pytest.mark.parametrize("neighbors", [[3, 2, 5], [-1, 2], [10**12], []])
def test_a_sample_is_a_part_of_the_graph_ring_by_ring(neighbors):
    used, given = sampler(), torch.tensor([7, 3, 150, 42])
    used.sample(torch.arange(20), [4, 4], seeded(1))
    sample = used.sample(given, neighbors, seeded())
    torch.testing.assert_close(sample, sampler().sample(given, neighbors, seeded()))
    nodes, sizes = sample.nodes.tolist(), [0, *sample.sizes]
    assert nodes[:4] == given.tolist()
    assert len(set(nodes)) == len(nodes) == sizes[-1]
    assert LINKS.indices[sample.entries.numpy()].tolist() == sample.nodes[sample.sources].tolist()
    for ring, most in enumerate(neighbors):
        met = set(nodes[: sizes[ring + 1]])
        for row in range(sizes[ring], sizes[ring + 1]):
            drawn = sample.nodes[sample.sources[sample.offsets[row] : sample.offsets[row + 1]]].tolist()
            own = set(LINKS[[nodes[row]]].indices.tolist())
            assert len(own & set(drawn)) == len(drawn) == (len(own) if most == -1 else min(most, len(own)))
            met.update(drawn)
        assert met == set(nodes[: sizes[ring + 2]])


def test_a_hub_costs_no_more_than_its_sample():
    """Node 0 has two billion edges, which all lead to node 1 and are held in one number."""
    degree = 2_000_000_000
    hub = NeighborSampler(torch.tensor([0, degree, degree]), torch.ones(1, dtype=torch.int32).expand(degree))
    entries = hub.sample(torch.tensor([0]), [50], seeded()).entries
    assert len(entries.unique()) == 50
    assert degree / 2 < entries.max() < degree


@pytest.mark.gpu
def test_a_gpu_draws_what_the_cpu_draws():
    gpu = devices.choose_device("cuda")
    found, expected = (sampler(device).sample(torch.arange(9), [3, 2], seeded()) for device in (gpu, "cpu"))
    assert not found.sources.is_cpu
    torch.testing.assert_close(found, expected, check_device=False)
