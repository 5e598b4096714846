PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
GPU_CHECK ?= dist/gpu-check

.PHONY: demo test lint gpu-check

demo: .venv/installed
	$(BIN)/motiontune demo

# One thread for each worker: the tests' models are too small to use more.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# One part's failure does not stop the others, and fails the whole at the end.
gpu-check: .venv/installed-dev
	$(BIN)/python -c 'import torch; torch.cuda.init()'
	mkdir -p "$(GPU_CHECK)"
	status=0; \
	$(BIN)/pytest -m cuda --junitxml "$(GPU_CHECK)/tests.xml" || status=1; \
	measure() { \
	  name=$$1; shift; \
	  $(BIN)/python benchmarks/$$name.py --json "$$@" > "$(GPU_CHECK)/$$name.json" || status=1; \
	  cat "$(GPU_CHECK)/$$name.json"; \
	}; \
	measure train_step; \
	measure sample; \
	measure memory; \
	measure prepare --clips 8 --rounds 1; \
	measure score --clips 8 --rounds 1; \
	exit $$status

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/installed
