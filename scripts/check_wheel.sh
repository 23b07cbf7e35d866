#!/usr/bin/env bash
# Builds the wheel into dist/, installs it in a new environment, and runs its commands outside the checkout.
# The dependencies are borrowed from .venv, to save installing them again.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
python="$checkout/.venv/bin/python"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH

rm -rf "$checkout/dist"
"$python" -m build "$checkout" > "$scratch/build.log" 2>&1 || { cat "$scratch/build.log"; exit 1; }
cd "$scratch"
"$python" -m venv --without-pip env
"$python" -m pip --python env/bin/python install --quiet --no-deps "$checkout"/dist/*.whl
packages='import sysconfig; print(sysconfig.get_path("purelib"))'
"$python" -c "$packages" > "$(env/bin/python -c "$packages")/borrowed.pth"

(echo source,target; for node in $(seq 0 119); do echo "$node,$(((node + 2) % 120))"; done) > edges.csv
(echo id,target; for node in $(seq 0 59); do echo "$node,class $((node % 2))"; done) > nodes.csv
env/bin/gdyn --version
env/bin/python - <<'PYTHON'
import sys
from pathlib import Path

from lightning_gdyn import cli

assert Path(cli.__file__).is_relative_to(sys.prefix), cli.__file__
for line in [
    "reproduce --copy_configs configs",
    "fit --config configs/paper/lp_ogb.yaml --data SBM",
    "label --edges edges.csv --nodes nodes.csv --label target --out predictions.csv",
    "diagnose --data SBM --data.nodes 200 --out report.html",
]:
    assert cli.main(line.split()) == 0, line
PYTHON
test -s configs/best/cora.yaml && test -s predictions.csv && test -s report.html
echo "The wheel works."
