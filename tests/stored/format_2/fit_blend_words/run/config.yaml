seed_everything: 0
trainer: {}
model:
  class_path: lightning_gdyn.models.Blend
  init_args:
    methods: null
    members: null
    budget: 120.0
    seed: 0
    weigh_on: folds
data:
  class_path: lightning_gdyn.data.FromPyG
  init_args:
    split: 0
    train_fraction: null
    val_fraction: null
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
    data: <Python object Data>
