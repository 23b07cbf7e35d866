PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test wheel gpu benchmark reproduce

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

gpu: $(READY)
	$(BIN)/python scripts/check_gpu.py

benchmark: $(READY)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[benchmark]'
	$(BIN)/python scripts/benchmark.py

reproduce: $(READY)
	$(BIN)/gdyn reproduce

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@
