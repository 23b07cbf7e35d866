trainer: {}
model:
  class_path: lightning_gdyn.models.LP
  init_args:
    steps: null
    keep: best
    alpha: 0.9
    adjacency:
      class_path: lightning_gdyn.graph.Adjacency
      init_args:
        normalization: symmetric
        self_loops: true
        laziness: 0.0
        direction: both
    clip: false
    average: null
data:
  class_path: lightning_gdyn.data.SBM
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
    homophily: 1.0
    nodes: 80
    classes: 3
    degree: 4.0
    dimensions: 4
    seed: 0
seed_everything: 0
