"""The main job: cross-validate the models, choose one, and train it on every row."""

from dataclasses import dataclass

import numpy as np

from readmit.errors import InputError
from readmit.features.weather import weather_columns
from readmit.models import PRESETS, CurveModel, Model, make_model
from readmit.progress import log
from readmit.study.crossval import Test, choose, cross_validate, refit
from readmit.study.dataset import Dataset
from readmit.study.folds import make_folds
from readmit.study.forecaster import Forecaster


@dataclass(frozen=True)
class Trained:
    """Every model's forecasts out of fold, and the chosen one refitted."""

    tests: dict[str, list[Test]]
    forecaster: Forecaster


def train(data: Dataset, models: dict[str, Model]) -> Trained:
    settings = data.study.run
    folds = make_folds(data.rows, settings)
    trials = cross_validate(models, data.rows, folds, 3 * settings.horizon if data.from_records else np.inf)
    chosen = choose(trials)
    log.info("Training %s on every row", chosen)
    final = refit(models[chosen], trials[chosen], data.rows)
    assert isinstance(final, CurveModel)
    tests = {name: [trial.test for trial in each] for name, each in trials.items()}
    return Trained(tests, Forecaster.of(chosen, final, data))


def pick_models(data: Dataset) -> dict[str, Model]:
    """The models that the settings ask for, or else the default ones that this data allows."""
    study = data.study
    specs = study.run.models or [
        "km",
        "cox",
        "gboost",
        "emaxsurv" if weather_columns(data.X.table.columns) else "maxsurv",
    ]
    if specs == ["all"]:
        specs = list(PRESETS)
    for name in study.models:
        make_model(name, study.models)
    models = {spec: make_model(spec, study.models, horizon=study.run.horizon, seed=study.run.seed) for spec in specs}
    if not any(isinstance(model, CurveModel) for model in models.values()):
        raise InputError("None of these models gives a curve, so none could be saved. Add one, such as cox.")
    return models
