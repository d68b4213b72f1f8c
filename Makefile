PYTHON ?= python3
BIN := .venv/bin
# The torch release that the tests run on.
TORCH ?= torch==2.13.0
DEMO_TASKS ?= 6
# The public data that the benchmarks read, and where their services are installed.
DATA ?= ../shared/data
SERVICES := $(or $(TOOL_ENV_SERVICES),$(HOME)/.cache/tool-env-ci)

.PHONY: demo test lint integration lowest fuzz bench

demo: .venv/.demo
	rm -rf build/demo
	$(BIN)/tool-env init build/demo/project > /dev/null
	$(BIN)/tool-env rollout build/demo/project --out build/demo/run --limit $(DEMO_TASKS) --show

test: lint
	$(BIN)/pytest

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p tool_env
	$(BIN)/lint-imports --no-logo

integration: .venv/.test
	.ci/install-services
	$(BIN)/pytest -m integration

lowest: .venv/.test
	$(BIN)/uv venv --quiet --clear --seed --python $(BIN)/python build/lowest
	$(BIN)/uv pip install --quiet --python build/lowest --resolution lowest-direct \
	  --editable '.[local,train,dev]'
	build/lowest/bin/pytest

fuzz: .venv/.test
	$(BIN)/pip install --quiet atheris
	mkdir -p build/fuzz
	$(BIN)/python tests/fuzz.py build/fuzz -artifact_prefix=build/ -max_len=300 -timeout=2 \
	  -max_total_time=600

bench: .venv/.test
	.ci/install-services
	$(BIN)/python benchmarks/collector.py $(DATA) $(SERVICES)/skyrl/bin/python
	$(BIN)/python benchmarks/engines.py $(DATA)
	$(BIN)/python benchmarks/step.py
	$(BIN)/python benchmarks/scoring.py $(DATA)
	$(BIN)/python benchmarks/reading.py $(DATA)
	$(BIN)/python benchmarks/search.py $(DATA)
	$(BIN)/python benchmarks/scaling.py $(DATA)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[local]'
	touch $@

.venv/.test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[local,dev]'
	touch $@
