PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FLOORS ?= .venv-floors
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
RUN ?= out/bench/latest.json

.PHONY: bench bench-drill bench-publish demo docs test test-deep test-floors lint mutation vectors

demo: $(VENV)/.plain
	$(BIN)/drqi demo

test: $(VENV)/.dev
	$(ONE_THREAD) $(BIN)/pytest -q -n 2 --dist worksteal

test-deep: $(VENV)/.dev
	HYPOTHESIS_PROFILE=deep $(ONE_THREAD) $(BIN)/pytest -q -n auto --dist worksteal

test-floors: $(FLOORS)/.test
	$(ONE_THREAD) $(FLOORS)/bin/pytest -q $(ARGS)

bench: $(VENV)/.dev
	$(ONE_THREAD) $(BIN)/pytest -q bench -k "$(CASES)" --drqi-save=$(RUN) $(if $(MODELS),--models="$(MODELS)") \
		--benchmark-columns=median,iqr,rounds --benchmark-sort=name --benchmark-time-unit=ms

bench-publish: $(VENV)/.dev
	$(BIN)/python bench/publish.py $(RUN)

bench-drill: $(VENV)/.dev
	$(BIN)/python bench/drill.py

mutation: $(VENV)/.dev
	$(ONE_THREAD) $(BIN)/python tools/mutation.py $(ARGS)

vectors: $(VENV)/.plain
	$(BIN)/drqi check --write-vectors src/drqi/testing

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plain: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[dev]"
	touch $@ $(VENV)/.plain

# Each "name>=version" in pyproject.toml becomes the constraint name==version.
$(FLOORS)/.test: pyproject.toml
	$(PYTHON) -m venv $(FLOORS)
	grep -o '"[^" ][^" ]*>=[^"]*"' $< | sed 's/"//g; s/\[.*\]//; s/>=/==/' > $(FLOORS)/floors.txt
	$(FLOORS)/bin/python -m pip install -q -c $(FLOORS)/floors.txt -e ".[test]"
	touch $@
