PYTHON ?= python3
OLDEST_PYTHON ?= python3.12
VENV := .venv
LOCK := requirements.lock
BIN := $(VENV)/bin
OUT ?= demo-out

.PHONY: setup tools demo test test-tools test-oldest test-worker unit firefox lint bench reference lock

setup: $(VENV)/.installed

# torch comes first and alone, so that nothing else chooses its build.
# Tests need bluesky-adaptive 0.3 and 0.4, which share their import name with 1.0, and so get folders of their own.
# compileall uses every core, which pip does not. Like pip, it passes over files that are not valid Python.
$(VENV)/.installed: $(LOCK) pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --no-deps --constraint $(LOCK) torch
	$(BIN)/pip install --quiet --no-compile --requirement $(LOCK)
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/pip install --quiet --no-deps --upgrade --target $(VENV)/adaptive-0.3 bluesky-adaptive==0.3.0
	$(BIN)/pip install --quiet --no-deps --upgrade --target $(VENV)/adaptive-0.4 bluesky-adaptive==0.4.0
	$(BIN)/python -m compileall -qq -j 0 -x 'site-packages.*/tests/' $(VENV)/lib sva_bluesky sim_iocs || true
	touch $@

# EPICS base, for its softIoc, and MongoDB. Without them, the tests that need them are skipped.
tools: .tools/.installed

.tools/.installed:
	@command -v micromamba >/dev/null || { echo "make tools needs micromamba on the PATH. Install it first." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools" --override-channels --channel conda-forge epics-base=7.0 mongodb=8
	touch $@

demo: setup
	$(BIN)/sva demo --out $(OUT)

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(PYTEST_ARGS)

# Each of these tests starts its own softIoc or mongod, on a free port of loopback.
test-tools: setup tools
	$(BIN)/pytest -m tools $(PYTEST_ARGS)

# Every test, with each dependency at its lower bound. The set holds the pins of NSLS-II's beamline PDF.
test-oldest:
	$(MAKE) test PYTHON=$(OLDEST_PYTHON) VENV=.venv-oldest LOCK=requirements-oldest.lock

# The service's tests, against a manager that has only the worker's package, at its lower bounds.
test-worker: setup
	$(PYTHON) -m venv .venv-worker
	.venv-worker/bin/pip install --quiet --requirement worker/requirements.lock ./worker
	WORKER_PYTHON="$(CURDIR)/.venv-worker/bin/python" $(BIN)/pytest tests/system/queueserver $(PYTEST_ARGS)

unit: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/unit $(PYTEST_ARGS)

# The tests of the pages in Firefox. Newer Playwrights send a command that Firefox ESR does not know.
firefox: setup
	$(BIN)/pip install --quiet --upgrade --target .venv/playwright-1.63 playwright==1.63.0
	PYTHONPATH=.venv/playwright-1.63 $(BIN)/pytest --engine firefox tests/system/dashboard $(PYTEST_ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The timings of docs/reference/measurements.md. Use a quiet machine.
bench: setup
	for name in commands decisions overhead frames flying analyse own_plans phases service dashboard; do \
		$(BIN)/python benchmarks/$$name.py || exit 1; \
	done

reference: setup
	$(BIN)/python docs/make_reference.py

# Pins what is installed. Add or upgrade a package with pip first. torch itself pins the CUDA libraries.
lock:
	$(BIN)/pip freeze --all --exclude-editable --exclude pip | sed -E 's/\+cpu$$//; /^(nvidia|cuda|triton)/d' > $(LOCK)
