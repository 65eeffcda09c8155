PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint docs bench

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/readmit demo

test: install
	OMP_NUM_THREADS=1 LOKY_MAX_CPU_COUNT=1 $(BIN)/pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[docs]"
	$(BIN)/zensical build --strict

bench: install
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/sequence_epoch.py
	$(BIN)/python benchmarks/serving.py
	$(BIN)/python benchmarks/care_team.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/reading.py
	$(BIN)/python benchmarks/feed_alarms.py
	$(BIN)/python benchmarks/daily.py
	$(BIN)/python benchmarks/rates.py
	$(BIN)/python benchmarks/accuracy.py additive interacting desynpuf hdhi tables networks
