# Gaussian RP on amazon-ratings: table 5 of the RP paper. gdyn sweep runs the ten public splits.
model:
  class_path: RP
  init_args:
    kernel:
      class_path: Gaussian
      init_args: {hops: 0, gamma: 1}
    step_size: 2
    steps: 50000
data:
  class_path: Heterophilous
  init_args: {name: amazon-ratings}
sweep:
  splits: 10
