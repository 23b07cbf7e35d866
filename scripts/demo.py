"""LP and RP on a generated graph. Nothing is downloaded."""

from lightning_gdyn import LP, RP, SBM, fit

print(f"{'homophily':>9}  {'model':<5}  {'validation':>10}  {'test':>6}  {'best step':>9}")
for homophily in (0.9, 0.7):
    for model in (LP(), RP()):
        metrics = fit(model, SBM(homophily, degree=8), default_root_dir="runs/demo").metrics
        scores = f"{metrics['val']:>10.1%}  {metrics['test']:>6.1%}  {metrics['best_step']:>9}"
        print(f"{homophily:>9}  {type(model).__name__:<5}  {scores}")
print("\nSee the validation curves with: .venv/bin/tensorboard --logdir runs/demo")
