PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: run test lint bench gpu wheel pins

run: .venv/.run  ## Serve a generated demo index on http://127.0.0.1:8000
	$(BIN)/geocluster serve --demo

test: .venv/.test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: .venv/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

bench: .venv/.bench  ## For example: make bench ARGS="queries --only roads"
	$(BIN)/python -m benchmarks $(ARGS)

gpu: .venv/.test  ## The GPU's tests, its searches under compute-sanitizer, then its benchmarks
	$(BIN)/pytest tests/gpu/agreement.py tests/gpu/serving.py
	compute-sanitizer --error-exitcode 1 --report-api-errors no $(BIN)/pytest tests/gpu/agreement.py -k every_
	$(BIN)/python -m benchmarks gpu $(ARGS)

wheel: .venv/.run  ## A wheel in dist/ that holds the kernels for every x86-64 level
	copy=$$(mktemp -d) && trap 'rm -rf "$$copy"' EXIT && \
	cp -r geocluster_core service pyproject.toml README.md "$$copy" && \
	PYTHONPATH="$$copy:$$copy/service" $(BIN)/geocluster compile --portable && \
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist "$$copy"

pins: .venv/.test  ## Record the installed versions. torch picks its own CUDA libraries.
	$(BIN)/pip freeze --exclude-editable | grep -viE '^(nvidia|cuda|triton)' | sed 's/+cpu$$//' > constraints.txt

.venv/.run: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[files,gds]"
	touch $@

.venv/.test .venv/.bench: .venv/.%: .venv/.run
	$(INSTALL) --editable ".[$*]"
	touch $@
