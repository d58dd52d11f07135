PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

PLATFORMS ?= oldest 3.13 3.14 3.14t arm windows browsers
PLATFORMS_DIR ?= .platforms

.PHONY: demo test lint bench platforms

demo: $(VENV)/has-minigrad
	$(BIN)/minigrad demo

test: $(VENV)/has-test
	$(BIN)/pytest -q -n auto --benchmark-disable tests benchmarks

lint: $(VENV)/has-lint $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

# Tries the wheel on other systems, Pythons and browsers, from Linux on x86-64. ARGS names tests to run there too.
platforms: $(addprefix platform-,$(PLATFORMS))

platform-3.%:
	platforms/python.sh 3.$* $(PLATFORMS_DIR)/3.$* $(ARGS)

platform-%:
	platforms/$*.sh $(PLATFORMS_DIR)/$* $(ARGS)

# After a failed try, the links to its Python are removed, because venv would keep them.
$(VENV)/has-minigrad: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "minigrad needs Python 3.11 or newer, but $(PYTHON) gives: $$($(PYTHON) -V 2>&1)"; \
		echo "Install a newer one and name it, as in: make demo PYTHON=python3.13"; exit 1; } >&2
	test -e $@ || { rm -f $(BIN)/python $(BIN)/python3; $(PYTHON) -m venv $(VENV); }
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/has-%: $(VENV)/has-minigrad
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
