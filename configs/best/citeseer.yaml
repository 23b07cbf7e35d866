# CiteSeer: a blend of RP and LP with the paper's kernel, weighted and chosen on validation.
model:
  class_path: Blend
  init_args:
    methods: [RP, LP]
    weigh_on: validation
    members:
      - class_path: RP
        init_args:
          kernel:
            class_path: Gaussian
            init_args: {hops: 3}
data:
  class_path: Planetoid
  init_args: {name: CiteSeer}
