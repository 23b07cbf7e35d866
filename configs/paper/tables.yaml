# What gdyn reproduce runs, and the published numbers, in per cent.
#
# A cell is one gdyn sweep: a method's `run`, with {graph} standing for the graph's name as file names spell it, and
# {options} for the table's options on that graph. In those, {network} is `model`, or a PMLP's `model.backbone`.
# `tuned` adds options for one cell, chosen on the validation nodes of its first split.
# `val` and `test` follow the order of the table's graphs.

# Each graph's DataModule and name, cheapest first: cells run in this order.
graphs:
  Cora: [Planetoid, Cora]
  CiteSeer: [Planetoid, CiteSeer]
  PubMed: [Planetoid, PubMed]
  arxiv: [OGB, ogbn-arxiv]
  minesweeper: [Heterophilous, minesweeper]
  tolokers: [Heterophilous, tolokers]
  Photo: [Amazon, Photo]
  Computers: [Amazon, Computers]
  CS: [Coauthor, CS]
  Physics: [Coauthor, Physics]
  roman-empire: [Heterophilous, roman-empire]
  amazon-ratings: [Heterophilous, amazon-ratings]
  questions: [Heterophilous, questions]
  proteins: [OGB, ogbn-proteins]
  products: [OGB, ogbn-products]

tables:
  "1":
    title: "RP paper, table 1: OGB"
    graphs: {arxiv: "", proteins: "", products: ""}
    methods:
      MLP:
        run: --config gcn_{graph}.yaml --model MLP --sweep.seeds 3
        val: [57.65 ± 0.12, 77.06 ± 0.14, 75.54 ± 0.14]
        test: [55.50 ± 0.23, 72.04 ± 0.48, 61.06 ± 0.08]
      SGC: # The paper's LinearGNN, whose settings it does not give.
        run: >-
          --model SGC --model.lr 0.01 --model.weight_decay 0 --trainer.max_epochs 2000 --sweep.seeds 3
          --sweep.grid.model.hops [1,2,3,5]
        val: [70.67 ± 0.02, 66.11 ± 0.87, 88.97 ± 0.01]
        test: [69.39 ± 0.11, 62.89 ± 0.11, 74.21 ± 0.04]
      GCN:
        run: --config gcn_{graph}.yaml --sweep.seeds 3
        val: [73.00 ± 0.17, 79.21 ± 0.18, 92.00 ± 0.03]
        test: [71.74 ± 0.29, 72.51 ± 0.35, 75.64 ± 0.21]
      LP:
        run: --config lp_ogb.yaml
        val: ["70.14", "83.02", "90.91"]
        test: ["68.32", "74.73", "74.34"]
      RP:
        run: --config rp_{graph}.yaml
        val: ["71.37", "85.19", "91.31"]
        test: ["70.06", "78.17", "78.25"]
    costs: # Of RP against GCN.
      speed-up per step: ["14.48", "14.00", "12.46"]
      time to accuracy: ["0.01461", "0.00008", "0.00427"]
      memory: ["0.094", "0.363", "0.151"]

  "4":
    title: "RP paper, table 4: homophilic graphs"
    graphs:
      Cora: &public --sweep.seeds 10 --model.class_order numbered
      CiteSeer: *public
      PubMed: *public
      # The default weight decay is meant for 20 labels a class.
      Computers: &random --data.train_fraction 0.8 --sweep.splits 5 --model.weight_decay 0 --model.class_order numbered
      Photo: *random
      CS: *random
      Physics: *random
    methods:
      MLP:
        run: --model MLP {options}
        tuned:
          Computers: --model.lr 0.003 --model.input_dropout 0.2 --model.dropout 0.2
          Photo: --model.lr 0.003
        test: [59.7 ± 1.0, 57.1 ± 0.5, 68.4 ± 0.5, 85.42 ± 0.51, 92.91 ± 0.48, 95.97 ± 0.22, 96.90 ± 0.27]
      SGC:
        run: --model SGC {options}
        test: [81.0 ± 0.5, 71.9 ± 0.5, 78.9 ± 0.4, 89.92 ± 0.37, 94.35 ± 0.19, 94.00 ± 0.30, 96.19 ± 0.13]
      GCN:
        run: --model GCN {options}
        tuned: {Photo: --model.norm batch}
        test: [81.9 ± 0.5, 71.6 ± 0.4, 79.3 ± 0.3, 92.25 ± 0.61, 95.16 ± 0.92, 94.10 ± 0.34, 96.64 ± 0.36]
      JKNet:
        run: --model JKNet {options}
        tuned: {Computers: --model.norm batch}
        test: [81.3 ± 0.5, 69.7 ± 0.2, 78.9 ± 0.6, 91.25 ± 0.76, 94.82 ± 0.22, 93.57 ± 0.49, 96.31 ± 0.29]
      APPNP:
        run: --model APPNP {options}
        tuned:
          Computers: >-
            --model.norm batch --model.hidden 128 --model.input_dropout 0 --model.dropout 0.2 --model.hops 3
            --model.teleport 0.2
        test: [82.6 ± 0.2, 71.7 ± 0.5, 80.3 ± 0.1, 91.81 ± 0.78, 95.84 ± 0.34, 94.41 ± 0.29, 96.84 ± 0.26]
      RP:
        run: --config rp_{graph}.yaml
        test: ["82.7", "73.0", "80.1", "92.00", "95.55", "94.60", "96.75"]

  "5":
    title: "RP paper, table 5: heterophilic graphs"
    graphs: {roman-empire: "", amazon-ratings: "", minesweeper: "", tolokers: "", questions: ""}
    methods:
      ResNet: {test: [65.88 ± 0.38, 45.90 ± 0.52, 50.89 ± 1.39, 72.95 ± 1.06, 70.34 ± 0.76]}
      H2GCN: {test: [60.11 ± 0.52, 36.47 ± 0.23, 89.71 ± 0.31, 73.35 ± 1.01, 63.59 ± 1.46]}
      CPGNN: {test: [63.96 ± 0.62, 39.79 ± 0.77, 52.03 ± 5.46, 73.36 ± 1.01, 65.96 ± 1.95]}
      GPR-GNN: {test: [64.85 ± 0.27, 44.88 ± 0.34, 86.24 ± 0.61, 72.94 ± 0.97, 55.48 ± 0.91]}
      FSGNN: {test: [79.92 ± 0.56, 52.74 ± 0.83, 90.08 ± 0.70, 82.76 ± 0.61, 78.86 ± 0.92]}
      GloGNN: {test: [59.63 ± 0.69, 36.89 ± 0.14, 51.08 ± 1.23, 73.39 ± 1.17, 65.74 ± 1.19]}
      FAGCN: {test: [65.22 ± 0.56, 44.12 ± 0.30, 88.17 ± 0.73, 77.75 ± 1.05, 77.24 ± 1.26]}
      GBK-GNN: {test: [74.57 ± 0.47, 45.98 ± 0.71, 90.85 ± 0.58, 81.01 ± 0.67, 74.47 ± 0.86]}
      JacobiConv: {test: [71.14 ± 0.42, 43.55 ± 0.48, 89.66 ± 0.40, 68.66 ± 0.65, 73.88 ± 1.16]}
      RP:
        run: --config rp_{graph}.yaml
        test: [66.01 ± 0.56, 47.95 ± 0.57, 80.48 ± 0.76, 78.05 ± 0.90, 76.39 ± 1.16]

  poster:
    title: "PMLP poster: inductive"
    graphs:
      Cora: ""
      CiteSeer: ""
      PubMed: ""
      # The poster gives no settings for these graphs. These have the best mean validation score.
      Photo: >-
        --data.train_per_class 20 --model.lr 0.01 --{network} '{{init_args: {{norm: null}}}}'
      Computers: >-
        --data.train_per_class 20 --model.lr 0.003 --model.weight_decay 0.05 --{network} '{{init_args: {{norm: null}}}}'
      CS: &coauthor >-
        --data.train_per_class 20 --model.weight_decay 0.0005 --{network} '{{init_args: {{norm: null}}}}'
      Physics: *coauthor
    methods:
      GCN:
        run: --config poster_gcn.yaml {options}
        test: [74.82 ± 1.09, 67.60 ± 0.96, 76.56 ± 0.85, 89.69 ± 0.87, 78.79 ± 1.62, 91.79 ± 0.35, 91.22 ± 0.18]
      SGC:
        run: --config poster_sgc.yaml {options}
        test: [73.96 ± 0.59, 67.34 ± 0.54, 76.00 ± 0.59, 83.42 ± 2.47, 77.10 ± 2.54, 91.24 ± 0.59, 89.18 ± 0.46]
      APPNP:
        run: --config poster_appnp.yaml {options}
        test: [75.02 ± 2.17, 66.58 ± 0.77, 76.48 ± 0.49, 89.51 ± 0.86, 78.29 ± 0.55, 91.64 ± 0.34, 91.80 ± 0.77]
      MLP:
        run: --config poster_mlp.yaml {options}
        test: [55.30 ± 0.58, 56.20 ± 1.27, 70.76 ± 0.78, 75.61 ± 0.63, 63.07 ± 1.67, 87.51 ± 0.51, 85.09 ± 4.11]
      PMLP-GCN:
        run: --config poster_pmlp_gcn.yaml {options}
        test: [75.86 ± 0.93, 68.00 ± 0.70, 76.06 ± 0.55, 89.10 ± 0.88, 78.05 ± 1.21, 91.76 ± 0.27, 91.35 ± 0.82]
      PMLP-SGC:
        run: --config poster_pmlp_sgc.yaml {options}
        test: [75.04 ± 0.95, 67.66 ± 0.64, 76.02 ± 0.57, 86.50 ± 1.40, 74.72 ± 3.86, 91.09 ± 0.50, 89.34 ± 1.40]
      PMLP-APPNP:
        run: --config poster_pmlp_appnp.yaml {options}
        test: [75.84 ± 1.36, 67.52 ± 0.82, 76.30 ± 1.44, 88.47 ± 1.64, 78.07 ± 2.10, 91.64 ± 0.46, 91.96 ± 0.51]
