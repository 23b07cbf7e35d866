# Basic RP on ogbn-products: table 1 of the RP paper.
model:
  class_path: RP
  init_args:
    kernel:
      class_path: AdjacencyPower
      init_args: {hops: 8}
    step_size: 4
    steps: 100
data:
  class_path: OGB
  init_args: {name: ogbn-products}
