"""The main job: cross-validate the models, choose one, test it on a later period, and train it on every row."""

from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

import numpy as np

from readmit.arrays import CENSORED, READMITTED, Outcome
from readmit.errors import InputError
from readmit.features.weather import weather_columns
from readmit.models import PRESETS, CurveModel, Model, make_model
from readmit.models.base import Rows
from readmit.models.splits import patient_ranks
from readmit.progress import log
from readmit.study.crossval import choose, cross_validate, refit
from readmit.study.dataset import Dataset
from readmit.study.describe import SMALLEST_COUNT
from readmit.study.folds import Fold, make_folds
from readmit.study.forecaster import Forecaster
from readmit.study.trials import Job, Test
from readmit.workers import Workers

LACE, SIMPLE, WITH_WEATHER, NO_WEATHER = "LACE", "Four variables", "with weather", "without weather"
FOUR_VARIABLES = ("age", "length_of_stay", "emergency", "admissions_last_year")
EARLIER_SHARE = 0.7


class Later(NamedTuple):
    """The chosen model as it could have been trained at the end of the `cutoff` day, on the discharges after it."""

    cutoff: date
    test: Test


@dataclass(frozen=True)
class Trained:
    """Out-of-fold forecasts of the models and of the yardsticks. `later` is a reason where there is no such test."""

    tests: dict[str, list[Test]]
    yardsticks: dict[str, list[Test]]
    later: Later | str
    forecaster: Forecaster


def train(data: Dataset, models: dict[str, Model], workers: Workers) -> Trained:
    settings, folds = data.study.run, make_folds(data.rows, data.study.run)
    until = 3 * settings.horizon if data.from_records else np.inf
    trials = cross_validate({name: Job(model, data.rows, folds, until) for name, model in models.items()}, workers)
    chosen = choose(trials)

    simple = _yardsticks(data)
    jobs = {name: Job(model, rows, folds) for name, (model, rows) in simple.items()}
    weather = weather_columns(data.X.table.columns) if data.from_records else []
    if weather and data.study.report.without_weather:
        # Trees stand in for a model that reads codes, which would take as long again as the whole run.
        probe = make_model("gboost", **settings.for_models) if models[chosen].reads_codes else models[chosen]
        jobs[WITH_WEATHER] = Job(probe, data.rows, folds)
        jobs[NO_WEATHER] = Job(probe, Rows(data.X.drop(weather), data.outcome), folds)
    split = _later_split(data)
    if not isinstance(split, str):
        jobs["later period"] = Job(models[chosen], split[1], [split[2]])
    compared = cross_validate(jobs, workers, "Comparing")
    extra = {name: [trial.test for trial in each] for name, each in compared.items()}
    later = split if isinstance(split, str) else Later(split[0], extra.pop("later period")[0])

    log.info("Training %s on every row", chosen)
    (final,) = workers.each(refit, [(models[chosen], [trial.settled for trial in trials[chosen]], data.rows)])
    assert isinstance(final, CurveModel)
    forecaster = Forecaster.of(chosen, final, data, {name: model.fit(*rows) for name, (model, rows) in simple.items()})
    return Trained({name: [trial.test for trial in each] for name, each in trials.items()}, extra, later, forecaster)


def pick_models(data: Dataset) -> dict[str, Model]:
    """The models that the settings ask for, or else those of the default ones that this data allows."""
    study = data.study
    for name in study.models:
        make_model(name, study.models)
    maxout = "emaxsurv" if weather_columns(data.X.table.columns) else "maxsurv"
    asked = [] if study.run.models == ["all"] else study.run.models
    offered = list(PRESETS) if study.run.models else ["km", "lace", "cox", "gboost", maxout, "smtlr", "ensemble"]
    models = {}
    for spec in asked or offered:
        model = make_model(spec, study.models, **study.run.for_models)
        try:
            model.check(data.X)
            models[spec] = model
        except InputError:
            if asked:
                raise
    if not any(isinstance(model, CurveModel) for model in models.values()):
        log.info("Adding cox: the saved model must give a curve, and none of these does.")
        models["cox"] = make_model("cox", study.models, **study.run.for_models)
    return models


def _yardsticks(data: Dataset) -> dict[str, tuple[Model, Rows]]:
    """What a hospital could use without readmit."""
    found = {}
    for name, spec, wanted in ((LACE, "lace", ("lace",)), (SIMPLE, "cox", FOUR_VARIABLES)):
        if data.from_records and (columns := [column for column in wanted if column in data.X.table.columns]):
            inputs = replace(data.X, table=data.X.table[columns])
            found[name] = make_model(spec, horizon=data.study.run.horizon), Rows(inputs, data.outcome)
    return found


def _later_split(data: Dataset) -> tuple[date, Rows, Fold] | str:
    """The cut-off, the rows with earlier outcomes censored there, and the split; or why there can be none."""
    study, (time, event) = data.study, data.outcome
    if not data.from_records or study.cohort.shifted_dates:
        return "The data has no real dates, so it cannot be split by period."
    if not study.report.later_period:
        return "The test on a later period was switched off."
    discharge = data.who["discharge"]
    cutoff = study.report.cutoff or discharge.sort()[int(EARLIER_SHARE * discharge.len())]
    known = (cutoff - discharge).dt.total_days().to_numpy()
    earlier, later = known > 0, known < 0
    cut_short = earlier & (time > known)
    outcome = Outcome.of(np.where(cut_short, known, time), np.where(cut_short, CENSORED, event))
    rows, horizon = np.flatnonzero(earlier), study.run.horizon
    soon = (outcome.event == READMITTED) & (outcome.time <= horizon)
    if min(soon[earlier].sum() / 3, soon[later].sum()) >= SMALLEST_COUNT:
        held = patient_ranks(data.X.patient[rows], outcome.take(rows), horizon, study.run.seed) % 5 == 4
        if held.any() and outcome.time[rows[~held]].max() >= horizon:
            return cutoff, Rows(data.X, outcome), Fold(1, rows[~held], rows[held], np.flatnonzero(later))
    return f"There are too few readmissions before or after {cutoff} to train on one period and test on the next."
