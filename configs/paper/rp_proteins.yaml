# Basic RP on ogbn-proteins: table 1 of the RP paper.
model:
  class_path: RP
  init_args:
    kernel:
      class_path: AdjacencyPower
      init_args: {hops: 1}
    step_size: 1
    steps: 100
    center: false
data:
  class_path: OGB
  init_args: {name: ogbn-proteins}
