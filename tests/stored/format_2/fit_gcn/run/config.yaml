seed_everything: 0
trainer:
  max_epochs: 6
model:
  class_path: lightning_gdyn.models.GCN
  init_args:
    lr: 0.01
    weight_decay: 0.0005
    patience: 100
    loss: null
    hidden: 8
    layers: 2
    activation: relu
    dropout: 0.5
    input_dropout: 0.0
    norm: null
    residual: false
    bias: true
    adjacency:
      class_path: lightning_gdyn.graph.Adjacency
      init_args:
        normalization: symmetric
        self_loops: true
        laziness: 0.0
        direction: both
    class_order: canonical
    root_weight: false
    linear_input: false
    linear_head: false
data:
  class_path: lightning_gdyn.data.Tables
  init_args:
    split: 0
    train_fraction: 0.6
    val_fraction: 0.2
    train_per_class: null
    val_per_class: 30
    inductive: false
    features: given
    task: null
    metric: null
    perturbation:
      class_path: lightning_gdyn.sources.Perturbation
      init_args:
        drop_edges: 0.0
        add_edges: 0.0
        drop_labels: 0.0
        apply_to: both
        seed: 0
    weight_unit: null
    batch_size: null
    metrics: null
    edges: edges.csv
    nodes: nodes.csv
    label: null
    id: null
    source: null
    target: null
    weight: null
    directed: false
    split_column: null
    skip: null
    categorical: null
    encoding: utf-8
    delimiter: null
    decimal: null
    text: null
    keep: null
    missing: null
    edge_type: null
    bipartite: null
    time: null
    day_first: null
    legacy: false
