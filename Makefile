PYTHON ?= python3
# The release that the project is tested with.
TORCH ?= torch==2.13.0
BIN = .venv/bin
# Without .pyc files, each process that a test starts compiles the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint manual release validate bench docs site

demo: .venv/.demo
	$(BIN)/continuum run demo --workers 2

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Slower checks: the manual's site and samples, the longest tests, and installs into new environments.
manual: site
	$(BIN)/pytest -n 2 -m "release and not thorough"

# Before a release: all checks, further seeds and installs, and the tests again with each dependency at its lowest version.
release: test lint manual
	$(BIN)/pytest -n 2 -m thorough

# Needs the inputs that docs/validation.md lists, in $$CONTINUUM_DATA.
validate: .venv/.demo
	$(BIN)/python -m validation

bench: .venv/.demo
	$(BIN)/python benchmarks/run.py

docs: .venv/.dev
	$(BIN)/continuum schema > docs/scenario.schema.json
	$(BIN)/python -c "from sim.scenario.reference import page; print(page(), end='')" > docs/reference.md

# The manual as a site in site/. `.venv/bin/mkdocs serve` serves it, which its search needs.
site: .venv/.dev
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[neural]"
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[neural,live,rl,tune,docs,dev]"
	touch $@ .venv/.demo
