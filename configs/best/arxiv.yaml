# ogbn-arxiv without features: a blend with the direction-aware kernel, weighted and chosen on validation.
model:
  class_path: Blend
  init_args:
    methods: [RP, LP]
    weigh_on: validation
    members:
      - class_path: RP
        init_args:
          kernel:
            class_path: Directed
          steps: 60
data:
  class_path: OGB
  init_args: {name: ogbn-arxiv}
