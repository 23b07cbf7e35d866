# Cora: a blend of RP and LP with a Gaussian kernel on smoothed features, weighted and chosen on validation.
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
            init_args:
              hops: 0
              normalize: false
              features:
                class_path: Smoothed
                init_args: {components: 128, alpha: 1, hops: 6}
data:
  class_path: Planetoid
  init_args: {name: Cora}
