"""How often the feed check stops a sound feed: python feed_alarms.py [simulated] [desynpuf].

A model is trained on the records as they stood on one day. Each later night's feed is the records as they stood then:
all of them, those of one site's patients, and those of the patients discharged in the last 30 days.
"""

import os
import sys
import tempfile
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import polars as pl

import readmit
from readmit.core.records import CODED
from readmit.ingest.source import find_source
from readmit.scoring.new_data import source_for
from readmit.scoring.worklist import build_worklist

QUICK = {"report": {"later_period": False, "without_weather": False}}


def write(records, folder):
    folder.mkdir()
    events = records.events.select(*CODED).collect()
    tables = {"admissions": records.admissions, "patients": records.patients, "events": events}
    for name, table in (tables | ({} if records.weather is None else {"weather": records.weather})).items():
        table.select(column for column in table if column.count()).write_parquet(folder / f"{name}.parquet")
    return folder


def count_alarms(title, data, trained_to, nights, scratch):
    everything = find_source(data).records()
    training = write(everything.known_on(trained_to), scratch / "training")
    saved = readmit.run(training, scratch / "run", models="cox", folds=2, settings=QUICK).model.saved
    records = source_for(saved, write(everything, scratch / "later")).records()
    stays, alarms = records.admissions, {}
    for night in nights:
        recent = stays.filter(pl.col("discharge").dt.date().is_between(night - timedelta(30), night))
        feeds = {"whole hospital": records, "recently discharged": records.only(recent["patient_id"])}
        if site := stays["site"].max():
            feeds["one site"] = records.only(stays.filter(site=site)["patient_id"])
        for name, feed in feeds.items():
            alarms.setdefault(name, Counter())
            try:
                build_worklist(saved, feed.known_on(night), within_days=30)
            except readmit.InputError as error:
                alarms[name][" ".join(str(error).split()[:4]) + f"... in {night:%Y-%m}"] += 1
    for name, counts in alarms.items():
        print(f"{title}, {name}: {counts.total()} alarms in {len(nights)} nights", *counts.items(), flush=True)


def simulated(scratch):
    readmit.simulate(scratch / "records", 8000, seed=11, format="parquet")
    nights = [date(2024, 1, 1) + timedelta(day) for day in range(365)]
    count_alarms("Simulated, trained to 2023", scratch / "records", date(2023, 12, 31), nights, scratch)


def desynpuf(scratch):
    if not (folder := os.environ.get("READMIT_TEST_DATA")):
        print("DE-SynPUF: skipped, as READMIT_TEST_DATA does not name the folder of public data")
        return
    nights = [date(2009, 1, 1) + timedelta(day) for day in range(0, 730, 7)]
    count_alarms("DE-SynPUF, trained on 2008", Path(folder, "desynpuf"), date(2008, 12, 31), nights, scratch)


if __name__ == "__main__":
    for job in (simulated, desynpuf):
        if job.__name__ in sys.argv or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as name:
                job(Path(name))
