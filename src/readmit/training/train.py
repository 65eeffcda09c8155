"""The main job: cross-validate the models, choose one, train it on every row, and compare it with the baselines."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.features.blocks import hospital_score
from readmit.features.inputs import Rows
from readmit.models import PRESETS, CurveModel, Model, make_model
from readmit.models.landmarks import has_news
from readmit.runtime.workers import Workers
from readmit.training.crossval import CrossValidated, choose, cross_validate, fit_on_every_row
from readmit.training.daily import DailyPredictions
from readmit.training.dataset import Dataset, require_enough_patients
from readmit.training.folds import Fold, HeldOutPredictions, Job, make_folds
from readmit.training.later import LaterPeriod, later_period, split_by_period
from readmit.training.sites import at_another_site, split_by_site

LACE, HOSPITAL, SIMPLE = "LACE", "HOSPITAL", "Four variables"
NO_WEATHER = "without weather"
FOUR_VARIABLES = ("age", "length_of_stay", "emergency", "admissions_last_year")


class WeatherTest(NamedTuple):
    """One `model` on the same folds with the weather and without."""

    model: str
    with_weather: list[HeldOutPredictions]
    without: list[HeldOutPredictions]


@dataclass(frozen=True)
class Trained:
    """The `chosen` model, trained on every row and calibrated, and the held-out predictions that judge it.

    `baselines` are trained on every row too. `later` is the reason where there is no test on a later period.
    `sites` has the test of each site by a model that never saw it, or None if there were too few events for one.
    """

    chosen: str
    model: CurveModel
    baselines: dict[str, Model]
    tests: dict[str, list[HeldOutPredictions]]
    baseline_tests: dict[str, list[HeldOutPredictions]]
    weather: WeatherTest | None
    later: LaterPeriod | str
    daily: DailyPredictions | None
    sites: dict[str, HeldOutPredictions | None]


def train(data: Dataset, models: dict[str, Model], workers: Workers, outside: Mapping[str, Model]) -> Trained:
    """The `outside` models are the user's own. They run in this process, as they are, and are never chosen."""
    horizon, folds = data.study.run.horizon, make_folds(data.rows, data.study.run)
    require_enough_patients(data)
    site_splits = split_by_site(data) if data.study.report.by_site else {}
    if has_news(data.rows, horizon):
        models = {name: model.for_days_at_home() for name, model in models.items()}

    theirs = cross_validate({name: Job(model, data.rows, folds) for name, model in outside.items()})
    until = 3 * horizon if data.from_records else np.inf
    jobs = {name: Job.of_a_run(model, data.rows, folds, until) for name, model in models.items()}
    results = cross_validate(jobs, workers)
    chosen = choose(results)

    log.info("Training %s on every row", chosen)
    later = workers.start(later_period, models[chosen], split_by_period(data))  # The longest task goes first.
    final = workers.start(fit_on_every_row, jobs[chosen], results[chosen])
    sites = {site: workers.start(at_another_site, models[chosen], split) for site, split in site_splits.items()}
    weather = _weather_test(data, chosen, jobs, results, workers)
    daily = _daily_test(jobs[chosen], results[chosen], workers)
    baselines = _baselines(data, folds)
    baseline_results = cross_validate(baselines, workers, "Baselines")

    model = final()
    assert isinstance(model, CurveModel)
    return Trained(
        chosen,
        model,
        baselines={name: job.model.fit(*job.data) for name, job in baselines.items()},
        tests={name: result.tests for name, result in (results | theirs).items()},
        baseline_tests={name: result.tests for name, result in baseline_results.items()},
        weather=weather,
        later=later(),
        daily=daily,
        sites={site: test() for site, test in sites.items()},
    )


def _weather_test(
    data: Dataset, chosen: str, jobs: Mapping[str, Job], results: Mapping[str, CrossValidated], workers: Workers
) -> WeatherTest | None:
    """Trees stand in for a model that reads codes, which would take as long again as the whole run."""
    if not (data.from_records and data.X.weather_columns and data.study.report.without_weather):
        return None
    name = "gboost" if jobs[chosen].model.reads_codes else chosen
    model = make_model(name, data.study.models, **data.study.run.for_models)
    job = jobs.get(name) or Job.of_a_run(model, data.rows, jobs[chosen].folds)
    without = job._replace(data=Rows(data.X.drop(data.X.weather_columns), data.outcome))
    to_try = {NO_WEATHER: without} if name in results else {name: job, NO_WEATHER: without}
    tried = {**results, **cross_validate(to_try, workers, "The weather")}
    return WeatherTest(name, tried[name].tests, tried[NO_WEATHER].tests)


def _daily_test(job: Job, result: CrossValidated, workers: Workers) -> DailyPredictions | None:
    model = result.models[0]
    if not isinstance(model, CurveModel) or model.news is None:
        return None
    tasks = [(job, fold, model) for fold, model in zip(job.folds, result.models, strict=True)]
    return DailyPredictions.joined(list(workers.each(DailyPredictions.of_fold, tasks)))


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


def _baselines(data: Dataset, folds: list[Fold]) -> dict[str, Job]:
    """What a hospital could use without readmit."""
    inputs, baselines = data.rows_with_comparisons.inputs, {}
    for name, spec, wanted in (
        (LACE, "lace", ("lace",)),
        (HOSPITAL, f"lace:column={hospital_score.NAME}", (hospital_score.NAME,)),
        (SIMPLE, "cox", FOUR_VARIABLES),
    ):
        if data.from_records and (columns := [column for column in wanted if column in inputs.table.columns]):
            rows = Rows(replace(inputs, table=inputs.table[columns]), data.outcome)
            baselines[name] = Job(make_model(spec, horizon=data.study.run.horizon), rows, folds)
    return baselines
