PYTHON ?= python3
BIN := .venv/bin
TORCH := $(shell grep ^torch== constraints.txt)
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

# On Linux, PyPI's torch brings several GB of CUDA. Unless CUDA=1 asks for that, the CPU build is installed first:
# from pip's own indexes if they have it, as a mirror may, and otherwise from PyTorch's.
ifeq ($(shell uname)$(CUDA),Linux)
CPU_BUILD = -m pip install --quiet --no-deps $(TORCH)+cpu
install_torch = $(1) $(CPU_BUILD) 2>/dev/null || $(1) $(CPU_BUILD) --index-url $(TORCH_INDEX)
endif

.PHONY: install demo test lint lowest upgrade docs bench

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(call install_torch,$(BIN)/python)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/readmit demo

test: install
	$(BIN)/python -m compileall -q src
	OMP_NUM_THREADS=1 LOKY_MAX_CPU_COUNT=1 $(BIN)/pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Some of the tests, on the lowest version of each dependency that pyproject.toml allows. torch stays as it is pinned.
lowest: install
	$(BIN)/python -m pip install --quiet uv
	$(PYTHON) -m venv --clear .lowest
	$(call install_torch,.lowest/bin/python)
	grep -v '"torch' pyproject.toml > .lowest/pyproject.toml
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --no-deps --extra serve --extra postgres \
		--python .lowest/bin/python .lowest/pyproject.toml --output-file .lowest/lowest.txt
	.lowest/bin/python -m pip install --quiet --constraint .lowest/lowest.txt $(TORCH) \
		".[serve,postgres]" pytest httpx hypothesis playwright openpyxl lifelines
	LOKY_MAX_CPU_COUNT=1 .lowest/bin/pytest -W default tests/test_manual.py tests/test_notebook.py \
		tests/care/test_calls.py tests/scoring/test_formats.py tests/ingest/test_files.py

upgrade:
	$(PYTHON) -m venv --clear .venv
	$(call install_torch,$(BIN)/python)
	$(BIN)/python -m pip install --quiet $(TORCH) --editable ".[dev]"
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

docs: install
	$(BIN)/python -m pip install --quiet --editable ".[docs]"
	$(BIN)/zensical build --strict

bench: install
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/commands.py warehouse health_system province
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/plumbing.py
	$(BIN)/python benchmarks/sequence_epoch.py
	$(BIN)/python benchmarks/serving.py
	$(BIN)/python benchmarks/care_team.py
	$(BIN)/python benchmarks/long_programme.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/reading.py
	$(BIN)/python benchmarks/exports.py
	$(BIN)/python benchmarks/feed_alarms.py
	$(BIN)/python benchmarks/daily.py
	$(BIN)/python benchmarks/ensemble.py
	$(BIN)/python benchmarks/rates.py
	$(BIN)/python benchmarks/verdicts.py
	$(BIN)/python benchmarks/monitor.py
	$(BIN)/python benchmarks/accuracy.py additive interacting desynpuf hdhi uci tables networks
