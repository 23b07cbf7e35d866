# OGB's GCN on ogbn-products: the GNN of the RP paper's table 1. --model MLP gives that table's MLP.
model:
  class_path: GCN
  init_args:
    layers: 3
    hidden: 256
    dropout: 0.5
    lr: 0.01
    weight_decay: 0
    patience: null
    adjacency: {normalization: symmetric}
data:
  class_path: OGB
  init_args: {name: ogbn-products}
trainer:
  max_epochs: 300
