PYTHON ?= python3
PROMPT ?= Why is the sky blue?
export PROMPT

BIN := .venv/bin
BUILD := build/editable
INSTALLED := .venv/.installed

.PHONY: run test lint install

run: install
	$(BIN)/edge0 run "$$PROMPT"

test: install
	$(BUILD)/lib/kernels_test
	$(BUILD)/lib/threads_test
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	MYPYPATH=service $(BIN)/stubtest edge0.native._core
	$(BIN)/lint-imports
	git ls-files '*.cpp' '*.h' | xargs $(BIN)/clang-format --dry-run --Werror

install: $(INSTALLED)

$(INSTALLED): pyproject.toml CMakeLists.txt $(shell find cmake engine_native -type f)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Building edge0. The first time, this takes a few minutes."
	$(BIN)/pip install --quiet --editable ".[test,lint]" \
		--config-settings build-dir=$(BUILD) --config-settings cmake.define.EDGE0_TESTS=ON
	touch $@
