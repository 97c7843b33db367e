PYTHON ?= python3
# The release that the figures in docs/ were measured with.
TORCH ?= torch==2.13.0
BIN = .venv/bin

.PHONY: demo test lint

demo: .venv/installed-all
	$(BIN)/vedette demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed-%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
