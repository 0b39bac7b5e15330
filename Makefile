PYTHON ?= python3
CORPUS ?= examples/corpus
QUESTION ?= Who founded the supplier of part X-200?
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint bench-install services services-stop

demo: .venv/core.installed
	$(BIN)/psirag index "$(CORPUS)" --index demo-index --yes
	$(BIN)/psirag tree --index demo-index
	$(BIN)/psirag search "$(QUESTION)" --index demo-index -k 3

test: lint
	scripts/services run $(BIN)/pytest $(ARGS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench-install: .venv/bench.installed

services:
	@scripts/services start

services-stop:
	@scripts/services stop

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable ".[$*]"
	touch $@
