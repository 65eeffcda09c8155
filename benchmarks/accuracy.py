"""`ensemble` beside its peers, on the same folds: python accuracy.py SET... [--data FOLDER] [--folds N].

A set is `additive` or `interacting` (simulated), `desynpuf`, `hdhi`, `uci`, `tables`, or `networks` (the papers'
networks on those tables). Our models are cross-validated as in a run. A peer chooses its settings on a quarter of each
fold's training patients, and then trains on them all.
"""

import argparse
import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from peers import DeepSurvPeer, ForestPeer, LifelinesCox, WindowedCounts, XGBoostCox
from sklearn.base import clone

import readmit
from readmit import metrics
from readmit.features.late_coding import coded_late, uncoded
from readmit.models import make_model
from readmit.models.landmarks import has_news
from readmit.runtime.processes import local_processes
from readmit.runtime.workers import IN_THIS_PROCESS
from readmit.training.crossval import cross_validate
from readmit.training.folds import Job, make_folds

TABLES = ("gbsg2", "veteran", "metabric", "rotterdam-gbsg", "support")
NETWORKS = ("cox", "deepsurv", "resdeeps-elu", "resdeeps-celu", "resdeeps-gelu", "deephit", "maxsurv")


def trained(model, rows, fold):
    warnings.simplefilter("ignore")
    model = clone(model).fit(*rows.take(fold.train), validation=rows.take(fold.validation))
    return clone(model).fit(*rows.take(np.union1d(fold.train, fold.validation)), tuned=model.tuned_)


def as_in_a_run(name, rows, settings, workers):
    """The model's calibrated fit on each fold."""
    model = make_model(name, **settings.for_models)
    model = model.for_days_at_home() if has_news(rows, settings.horizon) else model
    return cross_validate({name: Job.of_a_run(model, rows, make_folds(rows, settings))}, workers)[name].models


def on_each_fold(measure, model, data, workers, count=5):
    """`model` is the name of one of ours, or a peer."""
    folds = make_folds(data.rows, data.study.run, with_validation=True)[:count]
    if isinstance(model, str):
        fitted = as_in_a_run(model, data.rows, data.study.run, workers)
    else:
        fitted = workers.each(trained, [(model, data.rows, fold) for fold in folds])
    return [measure(each, data.rows, fold) for each, fold in zip(fitted, folds, strict=False)]


def on_records(model, rows, fold):
    X, y = rows.take(fold.test)
    return model.score(X, y), [model.predict_risk(each) for each in (X, uncoded(X) if coded_late(X) else X)]


def on_table(model, rows, fold):
    X, y = rows.take(fold.test)
    until = min(np.quantile(rows.outcome.time[fold.train], 0.9), y.time.max())
    return model.score(X, y), metrics.ibs(*y, model.predict_curves(X), until)


def compare_on_records(name, data, peers, count, workers):
    folds = make_folds(data.rows, data.study.run)[:count]
    tested = data.outcome.take(np.concatenate([fold.test for fold in folds]))
    print(f"\n{name}, {len(folds)} folds | concordance | AUROC | O/E | slope | uncoded: AUROC | O/E | slope")
    for title, model in {"ensemble": "ensemble", **peers}.items():
        results = on_each_fold(on_records, model, data, workers, count)
        figures = [np.mean([concordance for concordance, _ in results])]
        for risks in zip(*(both for _, both in results), strict=True):
            aurocs = [metrics.auroc(*data.outcome.take(f.test), risk) for f, risk in zip(folds, risks, strict=True)]
            pooled = (*tested, np.concatenate(risks))
            figures += [np.mean(aurocs), metrics.observed_expected(*pooled), metrics.calibration_slope(*pooled)]
        print(title, *(f"{figure:.4f}" for figure in figures), sep=" | ", flush=True)


def compare_on_tables(folder, workers):
    models = {
        "ensemble": "ensemble",
        "lifelines": LifelinesCox(),
        "forest": ForestPeer(),
        "xgboost": XGBoostCox(),
        "pycox": DeepSurvPeer(),
    }
    print("\nconcordance / IBS", *models, sep=" | ")
    ours, best = [], []
    for table in TABLES:
        data = readmit.prepare(folder / f"{table}.csv")
        means = np.mean([on_each_fold(on_table, model, data, workers) for model in models.values()], axis=1)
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
        means = [np.mean(on_each_fold(on_table, name, data, workers), axis=0)[0] for name in NETWORKS]
        print(table, *(f"{mean:.3f}" for mean in means), sep=" | ", flush=True)


def compare_on_uci(folder):
    """Without the stays that ended in death or hospice. Both get every core, and ours is timed with its calibration."""
    from catboost import CatBoostClassifier

    stays = pl.read_csv(folder / "diabetic_data.csv.gz", infer_schema=False)
    stays = stays.filter(~pl.col("discharge_disposition_id").is_in(["11", "13", "14", "19", "20", "21"]))
    data = readmit.prepare(stays, {"table": {"event": "readmitted", "positive": "<30"}})
    folds, table, case = make_folds(data.rows, data.study.run), data.X.table, data.outcome.event
    categories = table.select(pl.col(pl.String)).columns
    frame = table.with_columns(pl.col(categories).fill_null("?")).to_pandas()

    def ours():
        models = as_in_a_run("ensemble", data.rows, data.study.run, IN_THIS_PROCESS)
        return [model.predict_risk(data.X[fold.test]) for model, fold in zip(models, folds, strict=True)]

    def catboost():
        for fold in folds:
            peer = CatBoostClassifier(verbose=0, allow_writing_files=False)
            peer.fit(frame.iloc[fold.train], case[fold.train], cat_features=categories)
            yield peer.predict_proba(frame.iloc[fold.test])[:, 1]

    print(f"\nUCI diabetes, {len(case):,} stays | AUROC | each fold's | seconds")
    for name, risks in {"ensemble": ours, "CatBoost": catboost}.items():
        started = time.perf_counter()
        aurocs = [metrics.auroc(*data.outcome.take(f.test), risk) for f, risk in zip(folds, risks(), strict=True)]
        print(name, f"{np.mean(aurocs):.4f}", np.round(aurocs, 4), f"{time.perf_counter() - started:.0f}", sep=" | ")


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
            compare_on_records(f"simulated, {name}", data, windowed | {"smtlr": "smtlr"}, options.folds, workers)
        elif options.data is None:
            print(f"\n{name}: skipped, as READMIT_TEST_DATA does not name the folder of public data")
        elif name == "networks":
            compare_networks(options.data / "tables", workers)
        elif name == "uci":
            compare_on_uci(options.data / "uci-diabetes")
        elif name == "tables":
            compare_on_tables(options.data / name, workers)
        else:
            compare_on_records(
                name,
                readmit.prepare(options.data / name, {"cohort": {"rules": "smtlr"}} if name == "desynpuf" else None),
                windowed | {"cox": "cox"},
                options.folds,
                workers,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, local_processes(Path(scratch)) as processes:
        main(processes)
