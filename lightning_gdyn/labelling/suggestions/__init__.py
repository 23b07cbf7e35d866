"""Which nodes to label next.

A Gaussian process gives each node a variance. Each choice is the node whose label would lower the sum of these most
(V-optimality), where a node counts exp(−3 · margin) between its two likeliest classes. The variance does not depend on
the label itself, so each choice allows for the earlier ones, and a batch is diverse. A node that is like no labelled
one has no margin, which leads to classes that nobody has named. `positive` takes the highest upper bounds instead, and
explores until a node has that class.

The kernel compares the nodes' positions in the graph, their degrees, their columns and their neighbours' columns. The
labels so far decide how much each counts. In a large graph the batch is chosen among a sample of 8,192 nodes;
`positive` searches them all.

Beside another table of nodes, only the ids, labels and audit of a file of suggestions are read.
"""
