seed_everything: 0
trainer:
  accelerator: auto
  default_root_dir: runs
model:
  class_path: lightning_gdyn.models.RP
  init_args:
    steps: 128
    keep: best
    kernel:
      class_path: lightning_gdyn.kernels.AdjacencyPower
      init_args:
        hops: 4
        adjacency:
          class_path: lightning_gdyn.graph.Adjacency
          init_args:
            normalization: symmetric
            self_loops: true
            laziness: 0.0
            direction: both
    step_size: null
    solver: null
    loss:
      class_path: lightning_gdyn.tasks.SquaredError
      init_args: {}
    momentum: 0.0
    ridge: 0.0
    start: null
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
    batch_size: null
    edges: edges.csv
    nodes: nodes.csv
    label: club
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
