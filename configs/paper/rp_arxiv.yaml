# Basic RP on ogbn-arxiv: table 1 of the RP paper.
model:
  class_path: RP
  init_args:
    kernel:
      class_path: AdjacencyPower
      init_args: {hops: 7}
    step_size: 0.5
    steps: 60
data:
  class_path: OGB
  init_args: {name: ogbn-arxiv}
