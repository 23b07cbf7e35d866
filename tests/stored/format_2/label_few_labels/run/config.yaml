model:
  class_path: lightning_gdyn.models.Blend
  init_args:
    methods: null
    members: null
    budget: 120.0
    seed: 0
    weigh_on: folds
data:
  class_path: lightning_gdyn.data.Tables
  init_args:
    split: 0
    train_fraction: 1.0
    val_fraction: 0.0
    train_per_class: null
    val_per_class: 30
    inductive: false
    features: given
    task: null
    metric: null
    perturbation:
      class_path: lightning_gdyn.data.Perturbation
      init_args:
        drop_edges: 0.0
        add_edges: 0.0
        drop_labels: 0.0
        apply_to: both
        seed: 0
    weight_unit: null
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
trainer: {}
