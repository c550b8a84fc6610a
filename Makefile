PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# The workers already fill the cores, and idle threads of the numeric libraries would spin beside them.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

BACKEND ?= jax
# These are kept out of the environment itself. With JAX in it, every start of TensorFlow takes a second longer.
JAX := $(VENV)/jax
OLDER_TOKENIZERS := $(VENV)/older-tokenizers
NODE_MODULES := js/node_modules/.package-lock.json

.PHONY: demo test test-quick test-stress test-backend test-older-tokenizers test-js lint

demo: $(VENV)/.installed
	$(BIN)/textclf train --model cnn --out runs/demo --overwrite
	$(BIN)/textclf evaluate
	$(BIN)/textclf predict runs/demo --text "I was charged twice this month" --text "我的快递怎么还没到？"

test: $(VENV)/.installed-dev test-js test-backend test-older-tokenizers
	$(BIN)/python -m compileall -q textclf cli
	$(PYTEST) -m "not stress"

test-stress: $(VENV)/.installed-dev
	$(PYTEST) -m stress

test-quick: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow and not stress"

# What a Keras user takes from textclf, on another backend and with TensorFlow hidden.
test-backend: $(VENV)/.installed-dev $(JAX)
	PYTHONPATH=$(JAX) JAX_DISABLE_MOST_OPTIMIZATIONS=1 KERAS_BACKEND=$(BACKEND) $(PYTEST) tests/builders \
		tests/layers/test_every_layer.py tests/callbacks/test_in_stock_fit.py tests/callbacks/test_early_stopping.py

# With the version of tokenizers that transformers needs.
test-older-tokenizers: $(VENV)/.installed-dev $(OLDER_TOKENIZERS)
	PYTHONPATH=$(OLDER_TOKENIZERS) $(PYTEST) tests/text/test_tokenizer_json.py tests/test_slim.py \
		tests/compatibility/test_released_files.py -k "not pickled and not resume and not saved_model"

# The package in js/. The tests in Python also hold its answers to Python's.
test-js: $(NODE_MODULES)
	npm --prefix js test

$(NODE_MODULES): js/package.json
	npm --prefix js install --no-audit --no-fund
	touch $@

$(JAX): | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --target $@ jax==0.10.2 jaxlib==0.10.2

$(OLDER_TOKENIZERS): | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --target $@ tokenizers==0.23.3

lint: $(VENV)/.installed-dev $(NODE_MODULES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	npm --prefix js run lint
	js/node_modules/.bin/biome check --config-path js cli/labelling/page/*.js

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ $(VENV)/.installed
