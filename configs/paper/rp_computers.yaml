# Gaussian RP on Computers: table 4 of the RP paper. gdyn sweep runs five random splits.
# Validation prefers these settings to the authors' (gamma 0.25, no laziness, 100 steps).
model:
  class_path: RP
  init_args:
    kernel:
      class_path: Gaussian
      init_args: {hops: 1, gamma: 0.01, adjacency: {laziness: 0.3}}
    step_size: 1
    steps: 3000
data:
  class_path: Amazon
  init_args: {name: Computers, train_fraction: 0.8}
sweep:
  splits: 5
