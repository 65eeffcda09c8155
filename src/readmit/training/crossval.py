"""Every model on every fold, the choice among them, and the tables of results."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone

from readmit.features.rows import Rows
from readmit.metrics.intervals import Key
from readmit.models import Model
from readmit.runtime.progress import steps
from readmit.runtime.workers import HERE, Workers
from readmit.training.folds import Fold
from readmit.training.resume import fold_files, resumed
from readmit.training.trials import HeldOutPredictions, Job, Trial


class _Task(NamedTuple):
    """The arguments of `resumed`."""

    job: Job
    fold: Fold
    file: Path | None


def cross_validate(jobs: Mapping[Key, Job], workers: Workers = HERE, title: str = "Training") -> dict[Key, list[Trial]]:
    """Jobs come with the simplest first. They start in reverse, so that short tasks fill the last gaps."""
    names, tasks = [], []
    for name in reversed(list(jobs)):
        job = jobs[name].planned()
        for fold, file in zip(job.folds, fold_files(job, workers.kept), strict=True):
            names.append(name)
            tasks.append(_Task(job, fold, file))
    earlier = {task.file for task in tasks if task.file and task.file.exists()}
    trials: dict[Key, list[Trial]] = {name: [] for name in jobs}
    with steps(title, len(tasks)) as done:
        for name, task, trial in zip(names, tasks, workers.each(resumed, tasks), strict=True):
            trials[name].append(trial)
            done(f"{name}, fold {task.fold.number}" + " (kept from an earlier run)" * (task.file in earlier))
    return trials


def choose(trials: Mapping[str, Sequence[Trial]]) -> str:
    """The model with the lowest mean IBS on the folds' validation rows."""
    scores = {
        name: [t.validation_ibs for t in folds if not np.isnan(t.validation_ibs)] for name, folds in trials.items()
    }
    return min((name for name in scores if scores[name]), key=lambda name: float(np.mean(scores[name])))


def refit(model: Model, folds: Sequence[Mapping[str, float]], data: Rows) -> Model:
    """The model on every row, with the mean of what its folds' validation rows settled."""
    return clone(model).fit(*data, settled=mean_settled(folds))


def mean_settled(folds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    names = sorted({name for fold in folds for name in fold})
    return {name: float(np.mean([fold[name] for fold in folds if name in fold])) for name in names}


def metrics_table(tests: Mapping[str, Iterable[HeldOutPredictions]]) -> pl.DataFrame:
    rows = [
        (name, test.fold, metric, value)
        for name, folds in tests.items()
        for test in folds
        for metric, value in test.metrics().items()
    ]
    schema = {"model": pl.String, "fold": pl.Int64, "metric": pl.String, "value": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)


def held_out_table(tests: Mapping[str, Iterable[HeldOutPredictions]], cohort: pl.DataFrame) -> pl.DataFrame:
    if "discharge" not in cohort.columns[:3]:
        cohort = cohort.with_columns(discharge=pl.lit(None, pl.Date))
    who = cohort.select("patient_id", "discharge", "time", "event")
    return pl.concat(
        who[test.rows].select(
            pl.lit(name).alias("model"),
            pl.lit(test.fold, pl.Int64).alias("fold"),
            pl.all(),
            pl.Series(f"risk_{test.horizon:g}", test.risks[test.horizon], pl.Float64),
        )
        for name, folds in tests.items()
        for test in folds
    )
