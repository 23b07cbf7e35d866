PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test wheel test-oldest gpu benchmark reproduce

demo: $(READY)
	$(BIN)/python scripts/demo.py

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2

wheel: $(READY)
	scripts/check_wheel.sh

# The tests again, in another environment, on the lowest version of each dependency that pyproject.toml declares.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	sed -nE 's/^    "([a-z0-9-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml > .venv-oldest/constraints.txt
	.venv-oldest/bin/pip install --quiet --constraint .venv-oldest/constraints.txt --editable '.[dev]'
	OMP_NUM_THREADS=1 .venv-oldest/bin/pytest -n 2

gpu: $(READY)
	$(BIN)/python scripts/check_gpu.py

benchmark: $(READY)
	$(BIN)/python scripts/benchmark.py

reproduce: $(READY)
	$(BIN)/gdyn reproduce

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
