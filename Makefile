PYTHON ?= python3
PROMPT ?= Why is the sky blue?
export PROMPT

BIN := .venv/bin
BUILD := build/editable
INSTALLED := .venv/.installed
WHEEL := build/wheel

.PHONY: run test lint install wheel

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
	$(BIN)/python -m tests.check_stubs
	$(BIN)/lint-imports
	git ls-files '*.cpp' '*.h' | xargs $(BIN)/clang-format --dry-run --Werror

install: $(INSTALLED)

$(INSTALLED): pyproject.toml CMakeLists.txt $(shell find cmake engine_native -type f)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@cmake/with-progress.sh $(BIN)/pip install --editable ".[test,lint]" \
		--config-settings build-dir=$(BUILD) --config-settings cmake.define.EDGE0_TESTS=ON
	touch $@

# auditwheel checks what the wheel needs of a system, and tags it with the oldest Linux that has it.
wheel:
	rm -rf $(WHEEL)
	$(PYTHON) -m venv $(WHEEL)/tools
	$(WHEEL)/tools/bin/pip install --quiet auditwheel patchelf
	@cmake/with-progress.sh $(WHEEL)/tools/bin/pip wheel --no-deps --wheel-dir $(WHEEL) .
	PATH="$(CURDIR)/$(WHEEL)/tools/bin:$$PATH" auditwheel repair --wheel-dir dist $(WHEEL)/*.whl
