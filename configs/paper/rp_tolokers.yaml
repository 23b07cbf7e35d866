# Gaussian RP on tolokers: table 5 of the RP paper. gdyn sweep runs the ten public splits.
model:
  class_path: RP
  init_args:
    kernel:
      class_path: Gaussian
      init_args: {hops: 3, gamma: 10, adjacency: {laziness: 0.5}}
    step_size: 1
    steps: 1000
    center: false
data:
  class_path: Heterophilous
  init_args: {name: tolokers}
sweep:
  splits: 10
