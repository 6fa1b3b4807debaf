PYTHON ?= python3
BIN := .venv/bin
EXTRAS := --extra onnx --extra pretrained --extra xlsx
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
# Compiled first, because the tests start many processes.
PYTEST := $(BIN)/python -m compileall -q client library models service && $(BIN)/pytest -n 3 --dist worksteal

.PHONY: run test test-all test-lowest lint lock

run: .venv/.run
	$(BIN)/bpserve serve

test: .venv/.dev
	$(PYTEST) -m "not slow" $(ARGS)

# Also the long runs: faults, fuzzing, a browser and a proxy.
test-all: .venv/.dev
	$(PYTEST) $(ARGS)

# All the tests, with each dependency at the lowest version that pyproject.toml allows.
test-lowest: .venv/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(COMPILE) $(EXTRAS) --resolution lowest-direct -o .venv/lowest/run.txt >/dev/null
	$(BIN)/uv pip install --quiet --python .venv/lowest --compile-bytecode -e . \
		-r requirements/dev.txt --override .venv/lowest/run.txt
	.venv/lowest/bin/pytest -n 3 --dist worksteal $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Run it after changing the dependencies in pyproject.toml.
lock: .venv/.dev
	$(COMPILE) $(EXTRAS) --group dev -o requirements/dev.txt
	$(COMPILE) $(EXTRAS) -c requirements/dev.txt -o requirements/run.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.%: requirements/%.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -r $<
	$(BIN)/python -m pip install --quiet --no-deps -e .
	mkdir -p .venv/src/bpserve  # editors follow these links, but not the editable install's hook
	for part in client examples models service; do ln -sfn ../../../$$part .venv/src/bpserve/$$part; done
	for file in library/*.py library/py.typed; do ln -sfn ../../../$$file .venv/src/bpserve/; done
	echo ../../../src > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/bpserve-src.pth"
	touch $@
