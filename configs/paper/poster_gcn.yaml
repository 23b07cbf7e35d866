# The PMLP poster's GCN, inductive, on Cora. gdyn sweep runs five seeds.
model:
  class_path: GCN
  init_args:
    layers: 2
    hidden: 64
    dropout: 0.5
    norm: standardize
    adjacency: {normalization: symmetric}
    class_order: numbered
    lr: 0.1
    weight_decay: 0.01
    patience: null
data:
  class_path: Planetoid
  init_args: {name: Cora, inductive: true}
trainer:
  max_epochs: 100
sweep:
  seeds: 5
