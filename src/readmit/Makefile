
bench: install
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/sequence_epoch.py
	$(BIN)/python benchmarks/serving.py
	$(BIN)/python benchmarks/accuracy.py additive interacting desynpuf hdhi tables networks
