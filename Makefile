PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := $(wildcard native/*/*.[ch] src/tickscope/include/*.h)
STUBS := $(subst /,.,$(patsubst src/%.pyi,%,$(wildcard src/tickscope/*/*.pyi)))

.PHONY: demo test torch lint format clean

demo: $(VENV)/.installed
	$(BIN)/tickscope demo --force --output demo.tick
	@test -t 2 || $(BIN)/tickscope stats --limit 12 demo.tick

test: $(VENV)/.installed $(VENV)/.test $(VENV)/.libraries
	$(BIN)/python -m pytest -q -n auto $(TESTS)

# Apart from the other libraries, since on most machines it takes gigabytes.
torch: $(VENV)/.torch

lint: $(VENV)/.installed $(VENV)/.test $(VENV)/.libraries $(VENV)/.lint node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run -Werror $(NATIVE)
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml $(STUBS)
	$(BIN)/lint-imports
	npx tsc
	npx biome ci --error-on-warnings

format: $(VENV)/.lint node_modules/.installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(NATIVE)
	npx biome check --write

clean:
	rm -rf $(VENV) node_modules build dist demo.tick

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml CMakeLists.txt $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.%: requirements/%.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --requirement $<
	@touch $@

node_modules/.installed: package.json
	npm install --silent
	@touch $@
