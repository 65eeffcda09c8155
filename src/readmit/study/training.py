"""The main job: cross-validate the models, choose one, and train it on every row."""

from dataclasses import dataclass

import numpy as np

from readmit.errors import InputError
from readmit.features.weather import weather_columns
from readmit.models import PRESETS, CurveModel, Model, make_model
from readmit.progress import log
from readmit.study.crossval import Job, Test, choose, cross_validate, refit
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
    until = 3 * settings.horizon if data.from_records else np.inf
    trials = cross_validate({name: Job(model, data.rows, folds, until) for name, model in models.items()})
    chosen = choose(trials)
    log.info("Training %s on every row", chosen)
    final = refit(models[chosen], trials[chosen], data.rows)
    assert isinstance(final, CurveModel)
    tests = {name: [trial.test for trial in each] for name, each in trials.items()}
    return Trained(tests, Forecaster.of(chosen, final, data))


def pick_models(data: Dataset) -> dict[str, Model]:
    """The models that the settings ask for, or else those of the default ones that this data allows."""
    study = data.study
    for name in study.models:
        make_model(name, study.models)
    maxout = "emaxsurv" if weather_columns(data.X.table.columns) else "maxsurv"
    asked = [] if study.run.models == ["all"] else study.run.models
    offered = list(PRESETS) if study.run.models else ["km", "lace", "cox", "gboost", maxout, "smtlr", "ensemble"]
    common = {"horizon": study.run.horizon, "seed": study.run.seed}
    models = {}
    for spec in asked or offered:
        model = make_model(spec, study.models, **common)
        try:
            model.check(data.X)
            models[spec] = model
        except InputError:
            if asked:
                raise
    if not any(isinstance(model, CurveModel) for model in models.values()):
        log.info("Adding cox: the saved model must give a curve, and none of these does.")
        models["cox"] = make_model("cox", study.models, **common)
    return models
