# Gaussian RP on PubMed: table 4 of the RP paper.
model:
  class_path: RP
  init_args:
    kernel:
      class_path: Gaussian
      init_args: {hops: 4, gamma: 1}
    step_size: 100
    steps: 50000
data:
  class_path: Planetoid
  init_args: {name: PubMed}
