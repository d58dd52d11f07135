PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/has-minigrad
	$(BIN)/minigrad demo

test: $(VENV)/has-test
	$(BIN)/pytest -q -n auto --benchmark-disable

lint: $(VENV)/has-lint $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

$(VENV)/has-minigrad: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/has-%: $(VENV)/has-minigrad
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
