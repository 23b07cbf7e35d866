# The RP paper's search on ogbn-arxiv (appendix D.1), for gdyn sweep: 70 points of 100 steps.
model:
  class_path: RP
  init_args: {steps: 100}
data:
  class_path: OGB
  init_args: {name: ogbn-arxiv}
sweep:
  grid:
    model.kernel.hops: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
    model.step_size: [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0]
