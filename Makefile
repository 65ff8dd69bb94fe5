# Needs only Python 3.11 or later, and make.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Modules are compiled when first imported rather than all on installing, and many tests start a process that needs them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-full record-souffle grammar lint bench bench-batch bench-store clean

demo: $(VENV)/.installed
	$(BIN)/lemmasql run rules/examples/investigation/investigation.dl
	$(BIN)/lemmasql why "corruptible(object_b)" --rules rules/examples/investigation/investigation.dl

test: $(VENV)/.dev
	$(BIN)/pytest -q -n auto

# Also the tests marked `slow`, and every seed of the property tests. Spark's share one JVM, so they run in one process.
test-full: $(VENV)/.dev
	LEMMASQL_FULL=1 $(BIN)/pytest -q -n auto --ignore tests/spark
	LEMMASQL_FULL=1 $(BIN)/pytest -q tests/spark

# Needs souffle and mcpp on PATH.
record-souffle: $(VENV)/.dev
	$(BIN)/pytest -q --record-souffle

# After a change to grammar/*.lark.
grammar: $(VENV)/.dev
	$(BIN)/python grammar/make_tables.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: bench-batch $(if $(PROGRAMS),,bench-store)

bench-batch: $(VENV)/.installed
	$(BIN)/python bench/batch.py $(if $(PROGRAMS),--programs $(PROGRAMS)) $(ARGS)

bench-store: $(VENV)/.installed
	$(BIN)/python bench/growth.py
	$(BIN)/python bench/change_costs.py
	$(BIN)/python bench/maintenance.py $(ARGS)
	$(if $(PROGRAMS),$(BIN)/python bench/maintenance.py --programs $(PROGRAMS) --shares)

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@ $(VENV)/.installed
