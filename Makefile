PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest
# Each job has a cluster of its own. Lab tests wait a lot, so three jobs suit even two cores.
JOBS ?= 3
SPREAD := --quiet --numprocesses $(JOBS) --dist worksteal
COMPILE := CUSTOM_COMPILE_COMMAND="make requirements" pip-compile --quiet --strip-extras \
	--no-emit-index-url --no-emit-options --annotation-style=line
# Not --quiet: it hides the warnings, and --strict then lets them pass.
BUILD_MANUAL := $(BIN)/python -m mkdocs build --strict

# Tests start many processes, and each would compile the whole product again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo docs test test-all chaos bench lint packages lab-packages requirements wheel
ifndef PARTS_AT_ONCE
.NOTPARALLEL:
endif

run: $(VENV)/.installed
	$(BIN)/nodeyard serve --sign-in-link $(if $(BIND),--bind $(BIND))

demo: lab-packages $(VENV)/.installed
	$(BIN)/python -m tests.demo

docs: $(VENV)/.installed-dev
	$(BIN)/python -m tests.docs.reference
	$(BUILD_MANUAL)

# Every test runs on SQLite. `make test` repeats on PostgreSQL only those in which the two can differ.
ON_POSTGRESQL := $(BIN)/python -m tests.support.services $(PYTEST) $(SPREAD) \
	tests/engine tests/imports/test_applying.py tests/teams/test_approvals.py
test: packages lint
	$(ON_POSTGRESQL) -m "not slow" $(wildcard tests/api/test_*races.py) tests/api/test_conflicting_requests.py \
		tests/api/test_generated_requests.py tests/api/test_live_state.py tests/api/test_runs.py tests/api/test_storable.py
	$(PYTEST) $(SPREAD) -m "not slow and not alone"

# Two parts run at a time: more than four tests at once would starve the clusters of two cores. The emulated
# machine needs a whole core, so it runs beside the parts that have no hosts.
PARTS := test-machines test-without-hosts test-postgresql test-alone test-own-clusters
.PHONY: $(PARTS) test-shared-cluster
test-all: MORE_PACKAGES := --machines
test-all: packages lint
	$(MAKE) --keep-going --output-sync --jobs 2 PARTS_AT_ONCE=yes JOBS=2 $(PARTS); parts=$$?; \
		$(MAKE) JOBS=4 test-shared-cluster && exit $$parts
test-machines:
	$(PYTEST) --quiet tests/machines
test-postgresql:
	$(ON_POSTGRESQL) tests/api tests/teams/test_cluster_roles.py
test-without-hosts:
	$(PYTEST) $(SPREAD) -m "not lab" --ignore tests/api/test_generated_requests.py
test-shared-cluster:
	$(PYTEST) $(SPREAD) -m "shared_cluster and not alone"
test-own-clusters:
	$(PYTEST) $(SPREAD) -m "lab and not shared_cluster and not alone"
test-alone:
	$(PYTEST) --quiet --numprocesses 2 --dist worksteal -m alone --ignore tests/machines

chaos: packages $(VENV)/.installed-dev
	NODEYARD_CHAOS=all $(PYTEST) --quiet --capture no tests/faults/test_kills.py

bench: packages $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks $(ONLY)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run --settings tests.settings
	$(BUILD_MANUAL)

wheel: $(BIN)/pip
	$(BIN)/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist .

packages:
	$(PYTHON) tests/install_packages.py $(MORE_PACKAGES)

lab-packages:
	$(PYTHON) tests/install_packages.py --lab

# Needs pip-tools. A pin moves only if pyproject.toml demands it, or if its line is deleted first.
requirements:
	$(COMPILE) --output-file requirements.txt pyproject.toml
	$(COMPILE) --output-file requirements-dev.txt --extra dev --constraint requirements.txt pyproject.toml

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Nodeyard needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: requirements.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement requirements.txt --editable .
	@touch $@

$(VENV)/.installed-dev: requirements-dev.txt $(VENV)/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement requirements-dev.txt
	@touch $@
