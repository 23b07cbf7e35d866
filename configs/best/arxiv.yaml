# ogbn-arxiv without features: the direction-aware kernel. Chosen on validation.
model:
  class_path: RP
  init_args:
    kernel:
      class_path: Directed
    steps: 60
data:
  class_path: OGB
  init_args: {name: ogbn-arxiv}
