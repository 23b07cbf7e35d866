# minesweeper: a Gaussian kernel on neighbourhoods. Chosen on validation; gdyn sweep runs the ten public splits.
model:
  class_path: RP
  init_args:
    kernel:
      class_path: Gaussian
      init_args:
        hops: 0
        features: {class_path: Neighborhoods}
data:
  class_path: Heterophilous
  init_args: {name: minesweeper}
sweep:
  splits: 10
