PYTHON ?= python$(shell cat .python-version)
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

# uv unpacks PyTorch's gigabytes in a fifth of pip's time.
.venv/installed-%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python .venv --editable '.[$*]'
	touch $@
