# PubMed: the cosine of smoothed features. Chosen on validation.
model:
  class_path: RP
  init_args:
    kernel:
      class_path: Cosine
      init_args:
        hops: 0
        features:
          class_path: Smoothed
          init_args: {components: 32, alpha: 0.95, hops: 16}
data:
  class_path: Planetoid
  init_args: {name: PubMed}
