"""Writes rates.csv with R's lme4: PYTHONPATH=tests python tests/evaluation/lme4/freeze.py."""

import subprocess
from pathlib import Path

from simulated_hospitals import discharges

HERE = Path(__file__).parent

if __name__ == "__main__":
    table = discharges(rows=6000, hospitals=40, spread=0.35, seed=1).write_csv()
    subprocess.run(["Rscript", HERE / "rates.R", HERE / "rates.csv"], input=table, text=True, check=True)
