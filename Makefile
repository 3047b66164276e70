PYTHON ?= python3
BIN := .venv/bin
# Importing the job compiles its kernels.
COMPILE := $(BIN)/python -m compileall -q lsml_dask storage flows && $(BIN)/python -c "import lsml_dask.run.job, lsml_dask.compute.kernels as k; k.compile_all()"
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/bin:$(CURDIR)/.tools/node_modules/.bin

# Three test processes fill two cores, since tests wait for disks and servers. BLAS threads that spin beside them make a
# small eigh twenty times slower.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 3

# The tests write very many small files, and flush each. That is far quicker in memory, if 2 GB are free there.
IN_MEMORY := $(shell df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 2000000 { print "TMPDIR=/dev/shm" }')

.PHONY: coverage demo install lint test test-all test-external

demo: install
	$(BIN)/lsml demo

install: .venv/installed

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: .venv/installed-dev
	$(IN_MEMORY) $(PYTEST) --dist worksteal -m "not external"

coverage: .venv/installed-dev
	$(IN_MEMORY) $(PYTEST) --dist worksteal -m "not external" --cov

# These need server programs, a browser, a model and root. .ci/run installs the programs.
test-external: .venv/installed-dev-all
	$(PYTEST) --dist loadfile -m external

test-all: test test-external

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	$(COMPILE)
	touch $@

# The tests run tiny models on the CPU. Unpinned, torch would be a CUDA build of several gigabytes.
.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[$*]'
	$(COMPILE)
	touch $@ .venv/installed
