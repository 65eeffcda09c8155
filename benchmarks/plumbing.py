"""readmit's own pool of processes, dropout and binary search, beside the libraries': python plumbing.py.

Each stays only for as long as users gain by it.
"""

import subprocess
import sys
import tempfile
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import joblib
import numpy as np
import polars as pl
from timing import once, with_peak

import readmit
from readmit.runtime.outputs import workspace
from readmit.runtime.workers import Workers


class OnJoblib(Workers):
    """joblib takes tasks in batches, so those that have been started run when the first is waited for."""

    def __init__(self, folder, kept, parallel):
        super().__init__(folder, kept)
        self.parallel, self.started = parallel, {}

    def start(self, function, *arguments):
        self.started[future := Future()] = joblib.delayed(function)(*arguments)
        return partial(self._result, future)

    def _result(self, wanted):
        if not wanted.done():
            batch, self.started = self.started, {}
            for future, result in zip(batch, self.parallel(batch.values()), strict=True):
                future.set_result(result)
        return wanted.result()


@contextmanager
def on_joblib(out, *_):
    with joblib.Parallel(n_jobs=-1, mmap_mode="c") as parallel:
        yield OnJoblib(*workspace(out), parallel)


def pools(folder):
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.normal(size=(500, 8)))
    table.with_columns(time=random.integers(1, 200, 500), event=random.integers(2, size=500)).write_csv(
        folder / "t.csv"
    )
    inputs = {"A table of 500 rows": folder / "t.csv"}
    for patients in (5000, 30_000):
        readmit.simulate(records := folder / str(patients), patients, format="parquet")
        inputs[f"{patients:,} patients"] = records
    for name, data in inputs.items():
        lines = ([sys.executable, __file__, pool, data, folder / pool] for pool in ("ours", "joblib"))
        ours, theirs = (with_peak(partial(subprocess.run, line, check=True), every=0.1) for line in lines)
        print(f"{name}: {ours[0]:.1f} s and {ours[1]:.0f} MB; with joblib, {theirs[0]:.1f} s and {theirs[1]:.0f} MB")


def dropout():
    from torch import nn

    from readmit.models import DeepSurv

    random = np.random.default_rng(0)
    X, y = random.normal(size=(100_000, 30)), np.c_[random.integers(1, 999, 100_000), random.integers(2, size=100_000)]

    def seconds():
        return min(once(DeepSurv().fit, X, y, tuned={"epochs": 10}) for _ in range(3))

    ours = seconds()
    with patch("readmit.models.nets.encoders.Dropout", nn.Dropout):
        print(f"Ten epochs of DeepSurv: {ours:.2f} s; with torch's dropout, {seconds():.2f} s")


def search():
    from readmit.models import Cox

    random = np.random.default_rng(0)
    X, y = random.normal(size=(250_000, 30)), np.c_[random.integers(1, 999, 250_000), random.integers(2, size=250_000)]

    def seconds():
        return min(once(Cox().fit, X, y) for _ in range(10))

    ours = seconds()
    with patch("readmit.models.hazards._reached", partial(np.searchsorted, side="right")):
        print(f"Cox: {ours:.3f} s; with NumPy's search, {seconds():.3f} s")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["ours", data, out]:
            readmit.run(data, out)
        case ["joblib", data, out]:
            with patch("readmit.api._run.workers_for", on_joblib):
                readmit.run(data, out)
        case _:
            dropout()
            search()
            with tempfile.TemporaryDirectory() as name:
                pools(Path(name))
