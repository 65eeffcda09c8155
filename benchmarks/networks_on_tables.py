"""Every table network's concordance on public tables: python networks_on_tables.py FOLDER_OF_TABLES."""

import sys
from pathlib import Path

import numpy as np

import readmit
from readmit.models import make_model
from readmit.study.crossval import Job, cross_validate
from readmit.study.folds import make_folds

TABLES = ("gbsg2", "veteran", "metabric", "rotterdam-gbsg", "support")
MODELS = ("cox", "deepsurv", "resdeeps-elu", "resdeeps-celu", "resdeeps-gelu", "deephit", "maxsurv")

if __name__ == "__main__":
    print("table", *MODELS, sep=" | ")
    for table in TABLES:
        data = readmit.prepare(Path(sys.argv[1]) / f"{table}.csv")
        folds = make_folds(data.rows, data.study.run)
        trials = cross_validate({name: Job(make_model(name), data.rows, folds) for name in MODELS}, processes=-1)
        means = [np.mean([trial.test.metrics()["concordance"] for trial in each]) for each in trials.values()]
        print(table, *(f"{mean:.3f}" for mean in means), sep=" | ", flush=True)
