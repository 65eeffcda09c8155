"""Cross-validation: every model on every fold, the choice among the models, and the chosen one on every row."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.base import clone

from readmit.metrics.intervals import Key
from readmit.models import Model
from readmit.models.calibration import Calibration, Evidence
from readmit.runtime.workers import IN_THIS_PROCESS, Workers, steps
from readmit.training.folds import HeldOutPredictions, Job
from readmit.training.resume import fit_or_resume, fold_files

T = TypeVar("T")


class CrossValidated(NamedTuple):
    """One job's model on each fold, and its tests.

    Attributes:
        error: The mean over the folds of the error that models are chosen by. It is NaN for a model without a curve.
        calibration: The one that all the folds give, for the model that is trained on every row.
    """

    models: list[Model]
    tests: list[HeldOutPredictions]
    error: float
    calibration: Calibration | None


def cross_validate(
    jobs: Mapping[Key, Job], workers: Workers = IN_THIS_PROCESS, title: str = "Training"
) -> dict[Key, CrossValidated]:
    """Trains, calibrates and tests each job's model on each of its folds.

    A fold's model is calibrated on the other folds' forecasts, so no row is judged by a calibration that it set. Only
    the days at which the stages begin are common to all folds, so that their evidence can be pooled.
    """
    models = _fit_folds(jobs, workers, title)
    to_calibrate = {name: job for name, job in jobs.items() if job.is_calibrated}
    evidence = _on_each_fold(Job.evidence, to_calibrate, models, workers)
    fits = workers.each(_calibrations, [(each,) for each in evidence.values()])
    calibrations = {}
    for name, (of_folds, of_all) in zip(evidence, fits, strict=True):
        job = jobs[name]
        models[name] = [
            job.calibrated(model, calibration, fold.train)
            for model, calibration, fold in zip(models[name], of_folds, job.folds, strict=True)
        ]
        calibrations[name] = of_all
    results = {}
    for name, tested in _on_each_fold(Job.test, jobs, models, workers).items():
        tests, errors = zip(*tested, strict=True)
        known = [error for error in errors if not np.isnan(error)] or [np.nan]
        results[name] = CrossValidated(models[name], list(tests), float(np.mean(known)), calibrations.get(name))
    return results


def _fit_folds(jobs: Mapping[Key, Job], workers: Workers, title: str) -> dict[Key, list[Model]]:
    """Jobs come with the simplest first. They start in reverse, so that short tasks fill the last gaps."""
    names, tasks = [], []
    for name, job in reversed(list(jobs.items())):
        for fold, file in zip(job.folds, fold_files(job, workers.kept), strict=True):
            names.append(name)
            tasks.append((job, fold, file))
    earlier = {file for _, _, file in tasks if file and file.exists()}
    models: dict[Key, list[Model]] = {name: [] for name in jobs}
    with steps(title, len(tasks)) as done:
        for name, (_, fold, file), model in zip(names, tasks, workers.each(fit_or_resume, tasks), strict=True):
            models[name].append(model)
            done(f"{name}, fold {fold.number}" + (" (kept from an earlier run)" if file in earlier else ""))
    return models


def _on_each_fold(
    function: Callable[..., T], jobs: Mapping[Key, Job], models: Mapping[Key, Sequence[Any]], workers: Workers
) -> dict[Key, list[T]]:
    """Runs `function(job, fold, model)` on each fold of each job."""
    pending = {
        name: [workers.start(function, job, fold, model) for fold, model in zip(job.folds, models[name], strict=True)]
        for name, job in reversed(list(jobs.items()))
    }
    return {name: [result() for result in pending[name]] for name in jobs}


def _calibrations(evidence: list[Evidence]) -> tuple[list[Calibration], Calibration]:
    """A calibration for each fold from the evidence of the others, and one from the evidence of all."""
    of_all = Calibration.fit(evidence)
    of_folds = [Calibration.fit(evidence[:fold] + evidence[fold + 1 :], of_all) for fold in range(len(evidence))]
    return of_folds, of_all


def choose(results: Mapping[str, CrossValidated]) -> str:
    """Of the models with a curve, the one with the lowest error."""
    errors = {name: result.error for name, result in results.items() if not np.isnan(result.error)}
    return min(errors, key=lambda name: errors[name])


def fit_on_every_row(job: Job, result: CrossValidated) -> Model:
    """Trains the model for the mean of its folds' epochs or trees, and gives it the calibration from them all."""
    folds = [model.tuned_ for model in result.models]
    names = sorted({name for fold in folds for name in fold})
    tuned = {name: float(np.mean([fold[name] for fold in folds if name in fold])) for name in names}
    model = clone(job.model).fit(*job.data, tuned=tuned)
    return job.calibrated(model, result.calibration, np.arange(len(job.data.inputs))) if result.calibration else model
