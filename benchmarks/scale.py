"""Whole commands on large simulated hospitals: python scale.py [cohort] [measurements].

Each needs about 2 GB of disk.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
from timing import with_peak


def command(*arguments):
    """Its seconds and peak GB."""
    line = [sys.executable, "-m", "readmit", *map(str, arguments)]
    seconds, mb = with_peak(lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL), every=0.1)
    return seconds, mb / 1024


def cohort(folder):
    for format in ("parquet", "csv"):
        times = []
        for patients in (30_000, 300_000):
            command("simulate", folder / "records", "--patients", patients, "--format", format)
            seconds, gb = command("cohort", folder / "records", "--out", folder / "cohort.parquet")
            times.append(seconds)
            print(f"cohort, {patients:,} patients in {format}: {seconds:.1f} s, {gb:.2f} GB", flush=True)
        print(f"Ten times the patients in {format}: {times[1] / times[0]:.1f} times the time", flush=True)


def measurements(folder):
    """Each of the simulated results is copied under other codes, for 40 tests in all."""
    records = folder / "records"
    command("simulate", records, "--patients", 232_000, "--format", "parquet")
    (records / "measurements").mkdir()
    rows = pl.read_parquet(records / "measurements.parquet")
    for copy in range(5):
        code = pl.col("code").cast(pl.String) + "_OTHER" * bool(copy) + str(copy or "")
        rows.with_columns(code).write_parquet(records / "measurements" / f"{copy}.parquet")
    (records / "measurements.parquet").unlink()
    count, rows = 5 * rows.height, None
    seconds, gb = command("cohort", records, "--out", folder / "cohort.parquet")
    height, width = pl.read_parquet(folder / "cohort.parquet").shape
    print(f"{count:,} measurements to {height:,} rows of {width} columns: {seconds:.0f} s, {gb:.2f} GB", flush=True)


if __name__ == "__main__":
    for job in (cohort, measurements):
        if job.__name__ in sys.argv or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as name:
                job(Path(name))
