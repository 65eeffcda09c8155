"""`ensemble` beside its peers, on the same folds: python accuracy.py SET... [--data FOLDER] [--folds N].

A set is `additive` or `interacting` (simulated), `desynpuf`, `hdhi`, `tables`, or `networks` (the papers' networks on
those tables). A peer that stops early watches the validation fold, and
wherever `ensemble` trains again with the validation rows, so does every peer.
"""

import argparse
import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
from peers import DeepSurvPeer, ForestPeer, LifelinesCox, WindowedCounts, XGBoostCox
from sklearn.base import clone

import readmit
from readmit import metrics
from readmit.features.late_coding import coded_late, uncoded
from readmit.models import make_model
from readmit.runtime.processes import local_processes
from readmit.training.crossval import cross_validate
from readmit.training.folds import make_folds
from readmit.training.trials import Job

TABLES = ("gbsg2", "veteran", "metabric", "rotterdam-gbsg", "support")
NETWORKS = ("cox", "deepsurv", "resdeeps-elu", "resdeeps-celu", "resdeeps-gelu", "deephit", "maxsurv")


def trained(model, rows, fold):
    warnings.simplefilter("ignore")
    model = clone(model).fit(*rows.take(fold.train), validation=rows.take(fold.validation))
    if make_model("ensemble").refits(len(fold.train)):
        model = clone(model).fit(*rows.take(np.r_[fold.train, fold.validation]), settled=model.settled_)
    return model


def on_records(model, rows, fold):
    model, (X, y) = trained(model, rows, fold), rows.take(fold.test)
    return model.score(X, y), [model.predict_risk(each) for each in (X, uncoded(X) if coded_late(X) else X)]


def on_table(model, rows, fold):
    model, (X, y) = trained(model, rows, fold), rows.take(fold.test)
    until = min(np.quantile(rows.outcome.time[fold.train], 0.9), y.time.max())
    return model.score(X, y), metrics.ibs(*y, model.predict_curves(X), until)


def compare_on_records(name, data, peers, count, workers):
    folds = make_folds(data.rows, data.study.run)[:count]
    tested = data.outcome.take(np.concatenate([fold.test for fold in folds]))
    print(f"\n{name}, {len(folds)} folds | concordance | AUROC | O/E | slope | uncoded: AUROC | O/E | slope")
    for title, model in {"ensemble": make_model("ensemble"), **peers}.items():
        results = list(workers.each(on_records, [(model, data.rows, fold) for fold in folds]))
        figures = [np.mean([concordance for concordance, _ in results])]
        for risks in zip(*(both for _, both in results), strict=True):
            aurocs = [metrics.auroc(*data.outcome.take(f.test), risk) for f, risk in zip(folds, risks, strict=True)]
            pooled = (*tested, np.concatenate(risks))
            figures += [np.mean(aurocs), metrics.observed_expected(*pooled), metrics.calibration_slope(*pooled)]
        print(title, *(f"{figure:.4f}" for figure in figures), sep=" | ", flush=True)


def compare_on_tables(folder, workers):
    models = {
        "ensemble": make_model("ensemble"),
        "lifelines": LifelinesCox(),
        "forest": ForestPeer(),
        "xgboost": XGBoostCox(),
        "pycox": DeepSurvPeer(),
    }
    print("\nconcordance / IBS", *models, sep=" | ")
    ours, best = [], []
    for table in TABLES:
        data = readmit.prepare(folder / f"{table}.csv")
        tasks = [
            (model, data.rows, fold) for model in models.values() for fold in make_folds(data.rows, data.study.run)
        ]
        means = np.reshape(list(workers.each(on_table, tasks)), (len(models), -1, 2)).mean(axis=1)
        print(table, *(f"{c:.4f} / {ibs:.4f}" for c, ibs in means), sep=" | ", flush=True)
        ours.append(means[0])
        best.append([means[1:, 0].max(), means[1:, 1].min()])
    print(
        "mean: ensemble {:.4f} / {:.4f}, best peer on each {:.4f} / {:.4f}".format(*np.mean(ours, 0), *np.mean(best, 0))
    )


def compare_networks(folder, workers):
    print("\nconcordance", *NETWORKS, sep=" | ")
    for table in TABLES:
        data = readmit.prepare(folder / f"{table}.csv")
        folds = make_folds(data.rows, data.study.run)
        trials = cross_validate({name: Job(make_model(name), data.rows, folds) for name in NETWORKS}, workers)
        means = [np.mean([trial.test.metrics()["concordance"] for trial in found]) for found in trials.values()]
        print(table, *(f"{mean:.3f}" for mean in means), sep=" | ", flush=True)


def main(workers):
    parser = argparse.ArgumentParser()
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--data", type=Path, default=os.environ.get("READMIT_TEST_DATA"))
    parser.add_argument("--folds", type=int, default=5, help="how many of the five folds to run")
    options = parser.parse_args()
    windowed = {"XGBoost on windowed counts": WindowedCounts()}
    for name in options.sets:
        if name in ("additive", "interacting"):
            with tempfile.TemporaryDirectory() as folder:
                readmit.simulate(Path(folder, "records"), 30_000, mechanism=name, format="parquet")
                data = readmit.prepare(Path(folder, "records"))
            compare_on_records(
                f"simulated, {name}", data, windowed | {"smtlr": make_model("smtlr")}, options.folds, workers
            )
        elif options.data is None:
            print(f"\n{name}: skipped, as READMIT_TEST_DATA does not name the folder of public data")
        elif name == "networks":
            compare_networks(options.data / "tables", workers)
        elif name == "tables":
            compare_on_tables(options.data / name, workers)
        else:
            compare_on_records(
                name,
                readmit.prepare(options.data / name, {"cohort": {"rules": "smtlr"}} if name == "desynpuf" else None),
                windowed | {"cox": make_model("cox")},
                options.folds,
                workers,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, local_processes(Path(scratch)) as processes:
        main(processes)
