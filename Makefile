PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable
READY := .venv/ready
TOOLS := .venv/tools
# pip would compile every module on one core. Here all cores do, or else the first import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test wheel gpu benchmark reproduce

demo: $(READY)
	$(BIN)/python scripts/demo.py

test: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2

wheel: $(TOOLS)
	scripts/check_wheel.sh

gpu: $(TOOLS)
	$(BIN)/python scripts/check_gpu.py

benchmark: $(TOOLS)
	$(PIP) '.[benchmark]'
	$(BIN)/python scripts/benchmark.py

reproduce: $(READY)
	$(BIN)/gdyn reproduce

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) .
	-$(BIN)/python -m compileall -qq -j 0 -x '/tests?/' .venv/lib
	touch $@

$(TOOLS): $(READY)
	$(PIP) '.[dev,text]'
	touch $@
