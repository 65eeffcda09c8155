"""Tables 1 and 2 and Figure 3 of Zhai, Li, He and Luo (2025)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from readmit.core.arrays import READMITTED, Outcome
from readmit.evaluation.evidence import resampled_scores
from readmit.features.inputs import Inputs, Rows
from readmit.features.spec import PAPER_WEATHER
from readmit.ingest.formats import hdhi
from readmit.ingest.source import Source
from readmit.metrics.intervals import Draws, Estimate
from readmit.models import make_model
from readmit.runtime.workers import Workers
from readmit.training.audit import audit
from readmit.training.crossval import cross_validate
from readmit.training.dataset import Dataset, prepare_dataset, require_enough_patients
from readmit.training.folds import HeldOutPredictions, Job, make_folds

PROTOCOL = {"cohort": {"rules": "smtlr"}, "run": {"folds": 4}, "features": {"weather": "month"}}
MODELS = ("cox", "gboost", "deepsurv", "resdeeps-elu", "resdeeps-celu", "resdeeps-gelu", "deephit", "maxsurv")
WEATHER = (*PAPER_WEATHER, "all")

# Concordance and IBS in the paper's Tables 1 and 2, in the order of MODELS and then for EMaxSurv.
PUBLISHED = {
    "hdhi": (
        (0.5994, 0.5582, 0.6911, 0.6922, 0.6919, 0.6897, 0.6931, 0.6965, 0.9221),
        (0.1652, 0.1713, 0.1857, 0.1629, 0.1638, 0.1628, 0.1633, 0.1627, 0.1449),
    ),
    "gbsg2": (
        (0.6941, 0.6761, 0.7612, 0.7418, 0.7355, 0.7630, 0.7884, 0.8182),
        (0.1105, 0.1383, 0.1064, 0.1066, 0.1051, 0.1049, 0.1048, 0.1045),
    ),
    "veteran": (
        (0.6312, 0.6007, 0.6927, 0.6919, 0.6708, 0.6885, 0.7094, 0.7197),
        (0.1487, 0.1490, 0.1411, 0.1433, 0.1478, 0.1429, 0.1445, 0.1400),
    ),
}
METRICS = ("concordance", "ibs")


class Setup(NamedTuple):
    """A model and the weather that it is given: none, one feature, or "all"."""

    model: str
    weather: str = "none"

    def __str__(self) -> str:
        return self.model if self.weather == "none" else f"{self.model} with {self.weather}"


EMAXSURV = Setup("emaxsurv", "all")


@dataclass(frozen=True)
class Experiment:
    """Every setup on one data set, with its event flag as it is or `inverted`."""

    name: str
    rows: int
    folds: int
    simulated: bool
    inverted: bool
    tests: dict[Setup, list[HeldOutPredictions]]
    scores: dict[Setup, dict[str, Draws]]

    @property
    def title(self) -> str:
        return f"{self.name}, flag inverted" if self.inverted else self.name

    def weather_ratio(self, model: str, weather: str) -> Estimate:
        """A model's concordance with that weather, over its concordance without any."""
        with_weather, without = (self.scores[Setup(model, each)]["concordance"] for each in (weather, "none"))
        return with_weather.over(without).estimate()

    def weather_effect(self) -> Estimate:
        """What all of the weather adds to MaxSurv's concordance."""
        with_weather, without = (self.scores[Setup("maxsurv", weather)]["concordance"] for weather in ("all", "none"))
        return with_weather.minus(without).estimate()

    def published(self, model: str, metric: str) -> float:
        figures = PUBLISHED[self.name][METRICS.index(metric)] if self.name in PUBLISHED else ()
        return dict(zip((*MODELS, "emaxsurv"), figures, strict=False)).get(model, np.nan)


def replicate(sources: Sequence[Source], workers: Workers) -> list[Experiment]:
    """Every data set as it is and, for HDHI, also with the event flag inverted."""
    prepared = [(source, prepare_dataset(source, workers)) for source in sources]
    for _, data in prepared:
        data.log.tell()
        require_enough_patients(data)
        audit(data)
    experiments = []
    for source, data in prepared:
        name = "hdhi" if source.format is hdhi else source.path.name.lower().split(".")[0]
        experiments.append(_experiment(name, data, workers, inverted=False))
        if source.format is hdhi:
            flipped = Outcome.of(data.outcome.time, data.outcome.event != READMITTED)
            experiments.append(_experiment(name, replace(data, outcome=flipped), workers, inverted=True))
    return experiments


def _experiment(name: str, data: Dataset, workers: Workers, inverted: bool) -> Experiment:
    table, study = data.X.table, data.study
    setups = [Setup(model) for model in MODELS]
    if set(PAPER_WEATHER) <= set(table.columns):
        setups += [EMAXSURV, *(Setup(model, weather) for weather in WEATHER for model in MODELS)]
    folds = make_folds(data.rows, study.run, with_validation=True)
    jobs = {}
    for setup in setups:
        model = make_model(setup.model, study.models, **study.run.for_models)
        jobs[setup] = Job(model, Rows(_inputs(data.X, setup), data.outcome), folds, whole_range=True)
    results = cross_validate(jobs, workers, f"{name}, inverted" if inverted else name)
    tests = {setup: result.tests for setup, result in results.items()}
    scores = {setup: resampled_scores(each, data.outcome, data.X.patient, METRICS) for setup, each in tests.items()}
    return Experiment(name, len(data.X), study.run.folds, study.simulated, inverted, tests, scores)


def _inputs(inputs: Inputs, setup: Setup) -> Inputs:
    """The inputs with only the setup's weather. That is marked as an ordinary feature, so that maxsurv takes it too."""
    given = [inputs.table[column] for column in PAPER_WEATHER if setup.weather in (column, "all")]
    table = inputs.table.drop(*inputs.weather_columns, *inputs.measurement_columns).hstack(given)
    spec = replace(inputs.spec, features=tuple(replace(feature, block="own") for feature in inputs.spec))
    return Inputs(table, inputs.patient, spec)
