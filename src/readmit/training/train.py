"""The main job: cross-validate the models, choose one, train it on every row, and compare it with the baselines."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from readmit.core.errors import InputError
from readmit.core.log import log
from readmit.features.blocks import hospital_score
from readmit.features.inputs import Rows
from readmit.models import PRESETS, CurveModel, Model, make_model
from readmit.models.landmarks import has_news
from readmit.runtime.workers import Pending, Workers
from readmit.training.crossval import CrossValidated, choose, cross_validate, fit_on_every_row
from readmit.training.daily import DailyPredictions
from readmit.training.dataset import Dataset, require_enough_patients
from readmit.training.folds import Fold, HeldOutPredictions, Job, make_folds
from readmit.training.splits import Split, split_by_period, split_by_site, train_and_test

LACE, HOSPITAL, SIMPLE = "LACE", "HOSPITAL", "Four variables"
NO_WEATHER = "without weather"
FOUR_VARIABLES = ("age", "length_of_stay", "emergency", "admissions_last_year")
BASELINES = {
    LACE: ("lace", ["lace"]),
    HOSPITAL: (f"lace:column={hospital_score.NAME}", [hospital_score.NAME]),
    SIMPLE: ("cox", FOUR_VARIABLES),
}
"""For each baseline, its model and the columns that it is given."""

NoSplit = TypeVar("NoSplit", str, None)


class WeatherTest(NamedTuple):
    """One `model` on the same folds with the weather and without."""

    model: str
    with_weather: list[HeldOutPredictions]
    without: list[HeldOutPredictions]


@dataclass(frozen=True)
class Trained:
    """The `chosen` model, trained on every row and calibrated, and the held-out predictions that judge it.

    Attributes:
        baselines: The simple models, also trained on every row.
        later: The predictions for a later period by a model that never saw it, or the reason why there are none.
        sites: The same for each site, or None where it has too few events.
    """

    chosen: str
    model: CurveModel
    baselines: dict[str, Model]
    tests: dict[str, list[HeldOutPredictions]]
    baseline_tests: dict[str, list[HeldOutPredictions]]
    weather: WeatherTest | None
    later: HeldOutPredictions | str
    daily: DailyPredictions | None
    sites: dict[str, HeldOutPredictions | None]


def pick_models(data: Dataset) -> dict[str, Model]:
    """The models that the settings name. Of "all" or of the default models, it is those that this data allows."""
    study = data.study
    for name in study.models:  # A mistake in any model's settings stops the run, whether or not the model is used.
        make_model(name, study.models)
    are_named = study.run.models not in ([], ["all"])
    models = {}
    for spec in study.run.models if are_named else _offered_models(data):
        model = make_model(spec, study.models, **study.run.for_models)
        try:
            model.check(data.X)
            models[spec] = model
        except InputError:
            if are_named:
                raise
    if not any(isinstance(model, CurveModel) for model in models.values()):
        log.info("Adding cox: the saved model must give a curve, and none of these does.")
        models["cox"] = make_model("cox", study.models, **study.run.for_models)
    return models


def _offered_models(data: Dataset) -> list[str]:
    if data.study.run.models == ["all"]:
        return list(PRESETS)
    maxout = "emaxsurv" if data.X.weather_columns else "maxsurv"
    return ["km", "lace", "cox", "gboost", maxout, "smtlr", "ensemble"]


def train(data: Dataset, models: dict[str, Model], workers: Workers, outside: Mapping[str, Model]) -> Trained:
    """The `outside` models are the user's own. They run in this process, as they are, and are never chosen."""
    horizon = data.study.run.horizon
    folds = make_folds(data.rows, data.study.run)
    require_enough_patients(data)
    site_splits = split_by_site(data) if data.study.report.by_site else {}
    if has_news(data.rows, horizon):
        models = {name: model.for_days_at_home() for name, model in models.items()}

    outside_results = cross_validate({name: Job(model, data.rows, folds) for name, model in outside.items()})
    choose_until = 3 * horizon if data.from_records else np.inf
    jobs = {name: Job.of_a_run(model, data.rows, folds, choose_until) for name, model in models.items()}
    results = cross_validate(jobs, workers)
    chosen = choose(results)

    log.info("Training %s on every row", chosen)
    later = _start_test(models[chosen], split_by_period(data), workers)  # The longest task goes first.
    final = workers.start(fit_on_every_row, jobs[chosen], results[chosen])
    sites = {site: _start_test(models[chosen], split, workers) for site, split in site_splits.items()}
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
        tests={name: result.tests for name, result in (results | outside_results).items()},
        baseline_tests={name: result.tests for name, result in baseline_results.items()},
        weather=weather,
        later=later(),
        daily=daily,
        sites={site: test() for site, test in sites.items()},
    )


def _start_test(model: Model, split: Split | NoSplit, workers: Workers) -> Pending[HeldOutPredictions | NoSplit]:
    """Where the data could not be split, whatever stands in the split's place is the result."""
    if isinstance(split, Split):
        return workers.start(train_and_test, model, split)
    return lambda: split


def _weather_test(
    data: Dataset, chosen: str, jobs: Mapping[str, Job], results: Mapping[str, CrossValidated], workers: Workers
) -> WeatherTest | None:
    """Cross-validates the chosen model again, without the weather.

    Trees stand in for a model that reads codes, which would take as long again as the whole run.
    """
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
    """Each fold's forecasts for later days at home, if the model reads what happens on those days."""
    model = result.models[0]
    if not isinstance(model, CurveModel) or model.news is None:
        return None
    tasks = [(job, fold, model) for fold, model in zip(job.folds, result.models, strict=True)]
    return DailyPredictions.joined(list(workers.each(DailyPredictions.of_fold, tasks)))


def _baselines(data: Dataset, folds: list[Fold]) -> dict[str, Job]:
    """The scores that a hospital could use without readmit, as far as the records have their inputs."""
    if not data.from_records:
        return {}
    inputs = data.rows_with_comparisons.inputs
    jobs = {}
    for name, (spec, wanted) in BASELINES.items():
        if columns := [column for column in wanted if column in inputs.table.columns]:
            rows = Rows(replace(inputs, table=inputs.table[columns]), data.outcome)
            jobs[name] = Job(make_model(spec, horizon=data.study.run.horizon), rows, folds)
    return jobs
