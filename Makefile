PYTHON ?= python3
# The release that the figures in docs/ were measured with.
TORCH ?= torch==2.13.0
BIN = .venv/bin

.PHONY: demo test lint bench

demo: .venv/installed-all
	$(BIN)/vedette demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

.venv/installed-%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
