# CiteSeer: the paper's kernel, with the default gamma and step size. Chosen on validation.
model:
  class_path: RP
  init_args:
    kernel:
      class_path: Gaussian
      init_args: {hops: 3}
data:
  class_path: Planetoid
  init_args: {name: CiteSeer}
