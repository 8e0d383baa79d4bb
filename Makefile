PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
DEFINITIONS := pyproject.toml constraints.txt
# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench decisions scale costs load interfaces openapi wheel-check lock

demo: $(VENV)/has-effectd
	$(BIN)/effectd serve --demo $(if $(PORT),--port $(PORT))

# SHARED: a folder with zoo/, reference/ and tables/, for the extra cases.
test: $(VENV)/has-test
	$(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder $(if $(SHARED),--shared=$(SHARED)) $(ARGS)

lint: $(VENV)/has-test $(VENV)/has-lint node_modules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx biome ci --error-on-warnings

bench: $(VENV)/has-peers
	$(BIN)/python -m benchmarks.speed $(ARGS)

decisions: $(VENV)/has-peers
	$(BIN)/python -m benchmarks.decisions $(ARGS)

scale costs load interfaces: $(VENV)/has-test
	$(BIN)/python -m benchmarks.$@ $(ARGS)

openapi: $(VENV)/has-test
	$(BIN)/python -m tests.support.openapi

wheel-check: $(VENV)/has-effectd
	$(BIN)/python .ci/check_wheel.py $(ARGS)

lock:
	uv pip compile --quiet --universal --python-version $(PYTHON_VERSION) --no-header --no-annotate --upgrade \
		--extra celery --extra sklearn --group test --group lint --group networks --output-file constraints.txt pyproject.toml

node_modules: package.json
	npm install --loglevel error --no-audit --no-fund --engine-strict --no-package-lock
	touch $@

$(VENV)/has-effectd: $(DEFINITIONS)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	$(INSTALL) --editable .
	touch $@

$(VENV)/has-%: $(VENV)/has-effectd
	$(INSTALL) --editable '.[celery]' --group $*
	touch $@
