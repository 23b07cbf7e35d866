# Gaussian RP on Physics: table 4 of the RP paper. gdyn sweep runs five random splits.
model:
  class_path: RP
  init_args:
    kernel:
      class_path: Gaussian
      init_args: {hops: 1, gamma: 20}
    step_size: 1
    steps: 5000
data:
  class_path: Coauthor
  init_args: {name: Physics, train_fraction: 0.8}
sweep:
  splits: 5
