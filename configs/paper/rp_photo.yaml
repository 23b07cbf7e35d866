# Gaussian RP on Photo: table 4 of the RP paper. gdyn sweep runs five random splits.
model:
  class_path: RP
  init_args:
    kernel:
      class_path: Gaussian
      init_args: {hops: 3, gamma: 0.1}
    step_size: 1
    steps: 500
data:
  class_path: Amazon
  init_args: {name: Photo, train_fraction: 0.8}
sweep:
  splits: 5
