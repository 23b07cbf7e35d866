# minesweeper: a deep GCN with a path for each node's own state. Chosen on validation; gdyn sweep runs three splits.
model:
  class_path: GCN
  init_args:
    layers: 12
    hidden: 32
    root_weight: true
    linear_head: true
    norm: batch
    dropout: 0.1
    patience: null
optimizer:
  class_path: torch.optim.AdamW
  init_args: {lr: 0.03, weight_decay: 0.5, fused: true}
lr_scheduler:
  class_path: torch.optim.lr_scheduler.CosineAnnealingLR
  init_args: {T_max: 1500}
data:
  class_path: Heterophilous
  init_args: {name: minesweeper}
trainer:
  max_epochs: 1500
sweep:
  splits: 3
