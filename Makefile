PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo quick test lint bench

demo: .venv/installed
	$(BIN)/pytest --plugin-eval example_plugin --eval-replay

quick: .venv/installed
	$(BIN)/pytest -q -m quick

test: .venv/installed
	$(BIN)/pytest -n auto -rs

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python -m benchmarks $(if $(CLAUDE),--claude $(CLAUDE))

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
