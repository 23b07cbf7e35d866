trainer: {}
model:
  class_path: lightning_gdyn.models.RP
  init_args:
    steps: 5
    keep: best
    kernel:
      class_path: lightning_gdyn.kernels.AdjacencyPower
      init_args:
        hops: 1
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
  class_path: lightning_gdyn.data.SBM
  init_args:
    split: 0
    train_fraction: 0.4
    val_fraction: null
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
    homophily: 0.6
    nodes: 80
    classes: 3
    degree: 4.0
    dimensions: 4
    seed: 0
seed_everything: 0
