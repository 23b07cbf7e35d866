# Gaussian RP on Cora: table 4 of the RP paper.
model:
  class_path: RP
  init_args:
    kernel:
      class_path: Gaussian
      init_args: {hops: 3, gamma: 1}
    step_size: 10
    steps: 20000
data:
  class_path: Planetoid
  init_args: {name: Cora}
