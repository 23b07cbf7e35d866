# Gaussian RP on questions: table 5 of the RP paper. gdyn sweep runs the ten public splits.
model:
  class_path: RP
  init_args:
    kernel:
      class_path: Gaussian
      init_args: {hops: 2, gamma: 1}
    step_size: 5
    steps: 10000
    center: false
data:
  class_path: Heterophilous
  init_args: {name: questions}
sweep:
  splits: 10
