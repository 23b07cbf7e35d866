"""The blend: a plan of cheap members, and a stack over them.

The members, and how each is held out:

- Ridges under the sum of all kernels, and under those on a node's own columns and degree: exact leave-one-out.
- A ridge on the labels one and two hops away, each way and without the node's own: 4 folds.
- LP over 1, 2, 4, … up to 1,024 hops, and over one and two hops along each direction and each of the six commonest
  types of edge: 12 folds, as columns of one product.
- RP stopped early, under 2 and 4 hops and shared sources and targets where the sum is not exact, and under words and
  categories beyond 1,024 labels: 4 folds, as columns.
- For a quantity, least squares on a node's own numbers, with their far values as they were: 4 folds.
- Trees: 4 folds. Beyond 32 classes the rarest are fitted as one, unless `methods` names the trees.

The sum holds the cosine of two nodes' walks of one and two hops, and linear and Matérn kernels on these descriptors:

- Numbers as normal scores of their ranks, with their means over one and two hops and their extremes.
- Text, categories and vectors as up to 128 singular directions: as they are, after one and two hops, and diffused.
- Degree and PageRank each way, with their neighbours'; the triangles at a node; and the adjacency's leading
  eigenvectors.

The kernels' weights, the ridge and a relevance for each narrow column maximise a Gaussian process's marginal
likelihood. They are learned on each half of the labels, from at most 768 (448 in a sum with 1,024 landmarks or fewer),
and judged on the other half. Beyond 6,144 labels, 262,144 nodes or its share of the budget, the sum loses the walks and
takes up to 2,048 landmarks, so its cost stays linear.

The members' held-out scores are standardised, and get non-negative weights and a bias for each class under the log
loss, or the squared error for quantities. `held_out` comes from four such fits, each without a quarter of the labels.
For two classes and for several labels they share one bias, which changes no rank.

A quantity with no negative label gets no negative prediction. A skewed one is tried both as it is and as its logarithm,
and the metric of the held-out labels picks the scale. After a logarithm, one factor that is fitted to all held-out
labels makes the predictions add up to their total. If a few labels lie three times as far from the median as all
others, and their logarithms twice as far, they are fitted as the nearest ordinary value and named, unless a fit that
takes them as they are predicts them.

If the members that take means of near labels explain a quantity almost as well alone, to within half a point of R²,
they get all the weight. The others can only guess at a node that is unlike every labelled one, such as a hub.

Folds and random vectors follow a hash of the data. So class names, units and the order of nodes and columns change only
rounding, unless the hash cannot tell two nodes apart.

Labels are joined into groups until a held-out label is as unlike its nearest label as an unlabelled node is, by columns
and by shared neighbours. A group is hidden inside each member too: no descriptor shows a node the labels of its group,
leave-one-out gives way to four folds, and the kernels get a term for what a group shares.
"""

from lightning_gdyn.estimators.blend.estimator import KernelBlend
from lightning_gdyn.estimators.blend.trees import BoostedTrees
from lightning_gdyn.estimators.stack.fitted import FittedBlend
from lightning_gdyn.estimators.stack.predictor import Predictor

__all__ = ["BoostedTrees", "FittedBlend", "KernelBlend", "Predictor"]
