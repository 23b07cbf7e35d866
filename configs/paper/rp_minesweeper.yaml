# Gaussian RP on minesweeper: table 5 of the RP paper. gdyn sweep runs the ten public splits.
model:
  class_path: RP
  init_args:
    kernel:
      class_path: Gaussian
      init_args: {hops: 1, gamma: 10}
    step_size: 1
    steps: 1000
    center: false
data:
  class_path: Heterophilous
  init_args: {name: minesweeper}
sweep:
  splits: 10
