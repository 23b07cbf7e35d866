# CiteSeer: a blend of RP and LP, weighted and chosen on validation.
model:
  class_path: Blend
  init_args:
    methods: [RP, LP]
    weigh_on: validation
data:
  class_path: Planetoid
  init_args: {name: CiteSeer}
