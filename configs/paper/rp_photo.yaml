# Gaussian RP on Photo: table 4 of the RP paper. gdyn sweep runs five random splits.
# Validation prefers these settings to the authors' (hops 3, gamma 0.1, step_size 1, 500 steps).
model:
  class_path: RP
  init_args:
    kernel:
      class_path: Gaussian
      init_args: {hops: 1, adjacency: {laziness: 0.5}}
    steps: 10000
data:
  class_path: Amazon
  init_args: {name: Photo, train_fraction: 0.8}
sweep:
  splits: 5
