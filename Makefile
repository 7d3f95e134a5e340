PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint format soak real bench constraints docs

demo: $(INSTALLED)
	@$(BIN)/nodeherd demo

test: lint
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# These few take most of the time, so each gets a process of its own, and its figures are shown.
LONGEST := tests/simulation tests/versions

soak: $(INSTALLED)
	$(BIN)/pytest -m soak --timeout 1500 --numprocesses 4 $(addprefix --ignore=,$(LONGEST))
	$(BIN)/pytest -m soak --timeout 0 --numprocesses 3 -rfEP $(LONGEST)

real: $(INSTALLED)
	$(BIN)/python -m tests.real -k '$(TESTS)'

# A peer runs only in a network namespace that has nothing but loopback.
LOOPBACK_ONLY := unshare --map-root-user --net sh -ec 'ip link set lo up; exec "$$@"' sh

bench: $(INSTALLED)
	$(if $(CLUSTER_AUTOSCALER)$(KARPENTER),$(LOOPBACK_ONLY)) \
	$(BIN)/pytest -m bench -s --timeout 0 tests/benchmarks -k '$(ROWS)'

docs: $(INSTALLED)
	$(BIN)/python scripts/write_docs.py

constraints: $(INSTALLED)
	$(BIN)/pip list --format freeze --exclude nodeherd --exclude pip --exclude setuptools > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "nodeherd needs Python 3.11 or later: run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[lab,dev]'
	@touch $@
