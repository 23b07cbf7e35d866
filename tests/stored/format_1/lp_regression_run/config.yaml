seed_everything: 0
trainer: {}
model:
  class_path: lightning_gdyn.models.LP
  init_args:
    steps: 3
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
data:
  class_path: lightning_gdyn.data.SBM
  init_args:
    split: 0
    train_fraction: null
    val_fraction: null
    train_per_class: null
    val_per_class: 30
    inductive: false
    features: given
    task: regression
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
    homophily: 1.0
    nodes: 200
    classes: 2
    degree: 4.0
    dimensions: 100
    seed: 0
