"""The main job: cross-validate the models, choose one, compare it with the baselines, and train it on every row."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

import numpy as np

from readmit.core import privacy
from readmit.core.arrays import CENSORED, READMITTED, Outcome
from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.features.blocks import hospital_score
from readmit.features.rows import Rows
from readmit.models import PRESETS, CurveModel, Model, make_model
from readmit.models.daily.update import DailyUpdate
from readmit.models.splits import patient_ranks
from readmit.runtime.workers import Pending, Workers
from readmit.training.crossval import choose, cross_validate, mean_settled, refit
from readmit.training.daily import DailyPredictions, final_update, try_update
from readmit.training.dataset import Dataset, require_enough_patients
from readmit.training.folds import Fold, make_folds
from readmit.training.trials import HeldOutPredictions, Job, Trial

LACE, HOSPITAL, SIMPLE = "LACE", "HOSPITAL", "Four variables"
WITH_WEATHER, NO_WEATHER, LATER = "with weather", "without weather", "later period"
FOUR_VARIABLES = ("age", "length_of_stay", "emergency", "admissions_last_year")
EARLIER_SHARE = 0.7


class LaterPeriod(NamedTuple):
    """The chosen model as it could have been trained at the end of the `cutoff` day, on the discharges after it."""

    cutoff: date
    test: HeldOutPredictions


class WeatherTest(NamedTuple):
    """One `model` on the same folds with the weather and without."""

    model: str
    with_weather: list[HeldOutPredictions]
    without: list[HeldOutPredictions]


@dataclass(frozen=True)
class Trained:
    """The `chosen` model, trained on every row, and the held-out predictions that judge it.

    `baselines` are trained on every row too. `later` is the reason where there is no test on a later period.
    There is an `update` only if every fold could learn one. It may still be in training.
    """

    chosen: str
    model: CurveModel
    baselines: dict[str, Model]
    tests: dict[str, list[HeldOutPredictions]]
    baseline_tests: dict[str, list[HeldOutPredictions]]
    weather: WeatherTest | None
    later: LaterPeriod | str
    update: Pending[DailyUpdate | None]
    daily: DailyPredictions | None


def train(data: Dataset, models: dict[str, Model], workers: Workers, outside: Mapping[str, Model]) -> Trained:
    """The `outside` models are the user's own. They run in this process, and are never chosen."""
    settings, folds = data.study.run, make_folds(data.rows, data.study.run)
    require_enough_patients(data)
    until = 3 * settings.horizon if data.from_records else np.inf
    jobs = {name: Job(model, data.rows, folds, until, for_an_update=data.has_news) for name, model in models.items()}
    theirs = cross_validate({name: Job(model, data.rows, folds, until) for name, model in outside.items()})
    trials = cross_validate(jobs, workers)
    chosen = choose(trials)

    log.info("Training %s on every row", chosen)
    final = workers.start(refit, models[chosen], [trial.settled for trial in trials[chosen]], data.rows)
    updates = [
        workers.start(try_update, trial.model, data.rows, fold)
        for trial, fold in zip(trials[chosen], folds, strict=True)
        if trial.model
    ]
    baselines = _baselines(data)
    jobs = {name: Job(model, rows, folds) for name, (model, rows) in baselines.items()}
    # Trees stand in for a model that reads codes, which would take as long again as the whole run.
    weather_model = "gboost" if models[chosen].reads_codes else chosen
    if data.from_records and data.X.weather_columns and data.study.report.without_weather:
        model = make_model(weather_model, data.study.models, **settings.for_models)
        jobs |= {} if weather_model in trials else {WITH_WEATHER: Job(model, data.rows, folds)}
        jobs[NO_WEATHER] = Job(model, Rows(data.X.drop(data.X.weather_columns), data.outcome), folds)
    split = _later_split(data)
    if isinstance(split, _Split):
        jobs[LATER] = Job(models[chosen], split.rows, [split.fold])
    tests, compared = _tests(trials | theirs), _tests(cross_validate(jobs, workers, "Comparing"))
    weather = None
    if NO_WEATHER in compared:
        weather = WeatherTest(weather_model, tests.get(weather_model) or compared[WITH_WEATHER], compared[NO_WEATHER])

    model = final()
    assert isinstance(model, CurveModel)
    daily = [trial for pending in updates if (trial := pending())]
    has_update = len(daily) == len(folds)
    settled = mean_settled([trial.settled for trial in daily])
    return Trained(
        chosen,
        model,
        update=workers.start(final_update, deepcopy(model), data.rows, settled) if has_update else lambda: None,
        daily=DailyPredictions.joined([trial.test for trial in daily]) if has_update else None,
        baselines={name: model.fit(*rows) for name, (model, rows) in baselines.items()},
        tests=tests,
        baseline_tests={name: compared[name] for name in baselines},
        weather=weather,
        later=LaterPeriod(split.cutoff, compared[LATER][0]) if isinstance(split, _Split) else split,
    )


def _tests(trials: dict[str, list[Trial]]) -> dict[str, list[HeldOutPredictions]]:
    return {name: [trial.test for trial in each] for name, each in trials.items()}


def pick_models(data: Dataset) -> dict[str, Model]:
    """The models that the settings ask for, or else those of the default ones that this data allows."""
    study = data.study
    for name in study.models:
        make_model(name, study.models)
    maxout = "emaxsurv" if data.X.weather_columns else "maxsurv"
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


def _baselines(data: Dataset) -> dict[str, tuple[Model, Rows]]:
    """What a hospital could use without readmit."""
    inputs, baselines = data.rows_with_comparisons.inputs, {}
    for name, spec, wanted in (
        (LACE, "lace", ("lace",)),
        (HOSPITAL, f"lace:column={hospital_score.NAME}", (hospital_score.NAME,)),
        (SIMPLE, "cox", FOUR_VARIABLES),
    ):
        if data.from_records and (columns := [column for column in wanted if column in inputs.table.columns]):
            rows = Rows(replace(inputs, table=inputs.table[columns]), data.outcome)
            baselines[name] = make_model(spec, horizon=data.study.run.horizon), rows
    return baselines


class _Split(NamedTuple):
    """`rows` has the outcomes of discharges before the `cutoff` censored there."""

    cutoff: date
    rows: Rows
    fold: Fold


def _later_split(data: Dataset) -> _Split | str:
    """The split by period, or why there can be none."""
    study, (time, event), patient = data.study, data.outcome, data.X.patient
    if not data.from_records or study.cohort.shifted_dates:
        return "The data has no real dates, so it cannot be split by period."
    if not study.report.later_period:
        return "The test on a later period was switched off."
    discharge, horizon = data.who["discharge"], study.run.horizon
    cutoff = study.report.cutoff or discharge.sort()[int(EARLIER_SHARE * discharge.len())]
    days_known = (cutoff - discharge).dt.total_days().to_numpy()
    earlier, later = np.flatnonzero(days_known > 0), np.flatnonzero(days_known < 0)
    cut_short = (days_known > 0) & (time > days_known)
    outcome = Outcome.of(np.where(cut_short, days_known, time), np.where(cut_short, CENSORED, event))
    case = (outcome.event == READMITTED) & (outcome.time <= horizon)
    if case[earlier].sum() >= 3 * privacy.SMALLEST_GROUP and privacy.is_group(patient[later][case[later]]):
        validates = patient_ranks(patient[earlier], outcome.take(earlier), horizon, study.run.seed) % 5 == 4
        if validates.any() and outcome.time[earlier[~validates]].max() >= horizon:
            return _Split(cutoff, Rows(data.X, outcome), Fold(1, earlier[~validates], earlier[validates], later))
    return "There are too few readmissions to train on one period and test on the next."
