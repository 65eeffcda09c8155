"""`rates` beside R's lme4, and how often it flags a hospital by chance: python rates.py [speed] [flags].

`speed` also times Rscript with lme4, which is given `--minutes` (5) and then stopped.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import once, with_peak

from readmit.evaluation.rates.mixed_model import MixedModel
from readmit.evaluation.rates.standardise import design, standardise

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))
from simulated_hospitals import admissions, discharges  # noqa: E402


def arrays(table):
    group = table["site"].rank("dense").to_numpy().astype(int) - 1
    return table["age", "sex", "diagnosis"], table["back"].to_numpy(), group, np.arange(table.height)


def speed(folder, minutes):
    table = discharges(rows=1_000_000, hospitals=500, spread=0.2, seed=0)
    admissions(table).write_csv(folder / "admissions.csv")
    line = [
        "rates",
        folder / "admissions.csv",
        "--by",
        "site",
        "--out",
        folder / "out",
        "--set",
        "cohort.end=2020-12-31",
    ]
    seconds, mb = with_peak(lambda: subprocess.run([sys.executable, "-m", "readmit", *line], check=True), every=0.1)
    case_mix, case, group, patient = arrays(table)
    fit = once(MixedModel.of, design(case_mix, patient), case, group)
    print(f"readmit rates, from the file to the page: {seconds:.0f} s, {mb / 1024:.1f} GB. Its fit alone: {fit:.1f} s")
    if not shutil.which("Rscript"):
        print("There is no Rscript, so glmer was not timed")
        return
    line = ["Rscript", TESTS / "evaluation" / "lme4" / "rates.R", folder / "lme4.csv"]
    try:
        peer = float(subprocess.check_output(line, input=table.write_csv(), text=True, timeout=60 * minutes))
    except subprocess.TimeoutExpired:
        print(f"glmer had not finished after {minutes:g} minutes")
        return
    both = pl.read_csv(folder / "out" / "rates.csv").join(pl.read_csv(folder / "lme4.csv"), on="group")
    difference = (both["standardised_rate"] - both["standardised_rate_right"]).abs().max()
    print(f"glmer's fit alone: {peer:.0f} s, {peer / seconds:.1f} times as long. Largest difference: {difference:.5f}")


def flags():
    for hospitals, rows in ((6, 12_000), (50, 20_000), (200, 100_000)):
        shares = []
        for seed in range(200 if hospitals < 10 else 20):
            case_mix, case, group, patient = arrays(discharges(rows, hospitals, spread=0, seed=seed))
            rates = standardise(case_mix, case, group, patient)
            shares.append(np.mean((rates.low > case.mean() + 1e-9) | (rates.high < case.mean() - 1e-9)))
        print(f"{hospitals} hospitals of equal quality and unequal case mix: {np.mean(shares):.1%} flagged", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("jobs", nargs="*", default=["speed", "flags"])
    parser.add_argument("--minutes", type=float, default=5)
    options = parser.parse_args()
    if "speed" in options.jobs:
        with tempfile.TemporaryDirectory() as scratch:
            speed(Path(scratch), options.minutes)
    if "flags" in options.jobs:
        flags()
