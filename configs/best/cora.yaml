# Cora: a Gaussian kernel on smoothed features. Chosen on validation.
model:
  class_path: RP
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
