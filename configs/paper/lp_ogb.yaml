# LP in the form of OGB's leaderboard: table 1 of the RP paper. --data.name picks another of its graphs.
model:
  class_path: LP
  init_args:
    alpha: 0.9
    steps: 50
    keep: last
    clip: true
    average: false
    adjacency: {normalization: column, self_loops: false}
data:
  class_path: OGB
  init_args: {name: ogbn-arxiv}
