PYTHON ?= python3
BIN := .venv/bin

.PHONY: quickstart test quick docs notebooks gpu-check

quickstart: .venv/installed
	$(BIN)/cooptune run quickstart -o runs/quickstart

test: .venv/installed-dev docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

quick: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal -m "not (slow or network or browser or gpu)"

docs: .venv/installed-dev
	PATH="$(BIN):$$PATH" mkdocs build

notebooks: .venv/installed-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" TQDM_DISABLE=1 PYTHONWARNINGS="ignore:IProgress not found" \
		jupyter execute --inplace notebooks/*.ipynb

gpu-check: .venv/installed-dev
	$(BIN)/python benchmarks/gpu_check.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
