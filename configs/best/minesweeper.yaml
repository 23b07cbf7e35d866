# minesweeper: a blend of RP and LP. Chosen on validation; gdyn sweep runs the ten public splits.
model:
  class_path: Blend
  init_args:
    methods: [RP, LP]
data:
  class_path: Heterophilous
  init_args: {name: minesweeper}
sweep:
  splits: 10
