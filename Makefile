PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint lock

run: .venv/.run
	$(BIN)/bpserve serve

test: .venv/.dev
	$(BIN)/python -m compileall -q client models service  # the tests start many processes
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Needs uv. Run it after changing the dependencies in pyproject.toml.
COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
lock:
	$(COMPILE) --extra onnx --extra pretrained --extra xlsx --group dev -o requirements/dev.txt
	$(COMPILE) --extra onnx --extra pretrained --extra xlsx -c requirements/dev.txt -o requirements/run.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.%: requirements/%.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -r $<
	$(BIN)/python -m pip install --quiet --no-deps -e .
	mkdir -p .venv/src/bpserve  # editors follow these links, but not the editable install's hook
	for part in client examples models service; do ln -sfn ../../../$$part .venv/src/bpserve/$$part; done
	echo ../../../src > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/bpserve-src.pth"
	touch $@
