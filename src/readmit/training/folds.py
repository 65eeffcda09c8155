"""Folds by patient, and one model on one fold: trained, calibrated, and tested on patients that it has not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from readmit import metrics
from readmit.core.arrays import READMITTED, Array, Outcome
from readmit.core.curves import Curves
from readmit.core.errors import InputError
from readmit.core.settings import RunSettings
from readmit.features.inputs import Rows
from readmit.features.late_coding import coded_late, uncoded
from readmit.metrics.accuracy import brier_of, integrated_errors, mean_of
from readmit.metrics.calibration import calibration_slope_of, observed_expected_of
from readmit.metrics.discrimination import auprc_of, auroc_of, concordance_of
from readmit.metrics.population import Statistic, causes_of, status, value_of
from readmit.models import CurveModel, Model
from readmit.models.average import AverageHazard, Stages
from readmit.models.base import patient_ranks
from readmit.models.baselines import Population
from readmit.models.calibration import Calibrated, Calibration, Evidence

MIN_EVENTS_PER_FOLD = 2

AT_HORIZON = {
    "auroc": auroc_of,
    "auprc": auprc_of,
    "brier": brier_of,
    "calibration_slope": calibration_slope_of,
    "observed_expected": observed_expected_of,
}
USUAL_DAYS = (7, 14, 30, 60, 90, 180, 365)


class Fold(NamedTuple):
    """Row numbers to train on and to test on. Without `validation` rows, a model that stops early picks its own."""

    number: int
    train: Array
    validation: Array | None
    test: Array


def make_folds(rows: Rows, settings: RunSettings, with_validation: bool = False) -> list[Fold]:
    """Deals the patients into folds. Each fold is tested once, while the others train.

    `with_validation` is the papers' protocol, in which a quarter of the training patients validate instead.
    """
    count = settings.folds
    time, event = rows.outcome
    least_returning = max(count, 4) * MIN_EVENTS_PER_FOLD
    returning = len(np.unique(rows.inputs.patient[event == READMITTED]))
    if returning < least_returning:
        raise InputError(
            f"Only {returning} patients have the event, too few for {count} folds, which need "
            f"{least_returning}. Add data, or use fewer --folds (two need 8)."
        )
    rank = patient_ranks(rows.inputs.patient, rows.outcome, settings.horizon, settings.seed)
    folds = []
    for number in range(count):
        is_tested = rank % count == number
        is_trained_on, validation = ~is_tested, None
        if with_validation:
            validates = is_trained_on & _in_the_next_quarter(rank, number, count)
            is_trained_on, validation = is_trained_on & ~validates, np.flatnonzero(validates)
        folds.append(Fold(number + 1, np.flatnonzero(is_trained_on), validation, np.flatnonzero(is_tested)))
    if (longest := min(time[fold.train].max() for fold in folds)) < settings.horizon:
        raise InputError(
            f"The horizon, {settings.horizon:g}, is past the follow-up in the training data, which ends at "
            f"{longest:g}. Choose a shorter --horizon, in the data's own unit of time."
        )
    return folds


def _in_the_next_quarter(rank: Array, fold: int, count: int) -> Array:
    """Picks a quarter of the other folds' patients.

    Each of those folds is dealt into four parts. The parts are lined up from the fold after this one, and as many are
    taken as there are other folds.
    """
    place_of_the_fold = (rank - fold - 1) % count
    part_of_the_fold = rank // count % 4
    place_of_the_part = 4 * place_of_the_fold + part_of_the_fold
    return place_of_the_part < count - 1


@dataclass(frozen=True)
class HeldOutPredictions:
    """One fitted model's forecasts for some `rows` of a dataset, with what became of them.

    Attributes:
        risks: By day, for the horizon and for the usual days that the curves reach.
        rank: The score that concordance ranks the rows by. For a curve, it is the area under it.
        errors: Each row's share of the integrated Brier score.
        of_curves: The metrics that need whole curves.
        uncoded_risk: The risk at the horizon before the stay was coded, if coding comes late.
    """

    fold: int
    rows: Array
    outcome: Outcome
    horizon: float
    risks: dict[float, Array]
    rank: Array
    errors: Array | None = None
    of_curves: dict[str, float] = field(default_factory=dict)
    uncoded_risk: Array | None = None

    @classmethod
    def of(
        cls,
        model: Model,
        data: Rows,
        rows: Array,
        trained_on: Outcome,
        fold: int = 1,
        whole_range: bool = False,
        curves: Curves | None = None,
        uncoded_risk: Array | None = None,
    ) -> "HeldOutPredictions":
        """Forecasts these rows, unless the model's `curves` and `uncoded_risk` for them are given.

        The area and the IBS run to the 90th percentile of the training times or, with `whole_range`, to their end.
        """
        inputs, outcome = data.take(rows)
        horizon = model.horizon
        if uncoded_risk is None and coded_late(inputs):
            uncoded_risk = model.predict_risk(uncoded(inputs))
        if not isinstance(model, CurveModel):
            risk = model.predict_risk(inputs)
            return cls(fold, rows, outcome, horizon, {horizon: risk}, risk, uncoded_risk=uncoded_risk)
        curves = model.predict_curves(inputs) if curves is None else curves
        risks = {day: curves.risk(day) for day in sorted({horizon, *USUAL_DAYS}) if day <= curves.times[-1]}
        last_day = curves.times[-1] if whole_range else model.until_
        until = min(last_day, outcome.time.max()) or horizon
        of_curves = {
            "concordance_median": metrics.concordance_median(*outcome, curves),
            "mae_po": metrics.mae_po(*outcome, curves, *trained_on),
            "d_calibration_p": metrics.d_calibration_p(*outcome, curves),
        }
        errors = integrated_errors(outcome, curves, until)
        return cls(fold, rows, outcome, horizon, risks, curves.area(until), errors, of_curves, uncoded_risk)

    def before_coding(self) -> "HeldOutPredictions":
        assert self.uncoded_risk is not None
        return replace(self, risks={self.horizon: self.uncoded_risk})

    def statistics(self) -> dict[str, Statistic]:
        at_horizon, risk = status(self.outcome, self.horizon), self.risks[self.horizon]
        measures = {"concordance": concordance_of(self.outcome, self.rank)}
        if self.errors is not None:
            measures["ibs"] = mean_of(self.errors)
        return measures | {name: measure(at_horizon, risk) for name, measure in AT_HORIZON.items()}

    def metrics(self) -> dict[str, float]:
        measures = {
            f"{name}_{self.horizon:g}" if name in AT_HORIZON else name: value_of(statistic, len(self.rows))
            for name, statistic in self.statistics().items()
        }
        p = metrics.one_calibration_p(*self.outcome, self.risks[self.horizon], self.horizon)
        return measures | {f"one_calibration_p_{self.horizon:g}": p} | self.of_curves


Tests = Mapping[str, Sequence[HeldOutPredictions]]
"""For each model, by its name, the predictions of each fold."""


class Job(NamedTuple):
    """A model to try on every fold.

    Attributes:
        whole_range: Whether the area and the IBS run to the end of follow-up, as in the papers.
        stages: The spans of days that its calibration corrects separately. Without them it is not calibrated.
        choose_until: The last day whose forecast counts in the choice among models.
    """

    model: Model
    data: Rows
    folds: Sequence[Fold]
    whole_range: bool = False
    stages: Stages | None = None
    choose_until: float = np.inf

    @classmethod
    def of_a_run(cls, model: Model, data: Rows, folds: Sequence[Fold], choose_until: float = np.inf) -> "Job":
        """Any model that could be saved is calibrated. The population's curve is the observed rate already."""
        is_calibrated = isinstance(model, CurveModel) and not isinstance(model, Population)
        stages = Stages.fit(data.outcome, model.horizon) if is_calibrated else None
        return cls(model, data, folds, stages=stages, choose_until=choose_until)

    @property
    def is_calibrated(self) -> bool:
        return self.stages is not None

    def fit(self, fold: Fold) -> Model:
        validation = None if fold.validation is None else self.data.take(fold.validation)
        return clone(self.model).fit(*self.data.take(fold.train), validation=validation)

    def evidence(self, fold: Fold, model: Model) -> Evidence:
        """What the fold's test rows show of the model's calibration."""
        assert isinstance(model, CurveModel)
        return Evidence.of(model, self._average(fold.train), self.data.take(fold.test), 1 / len(self.folds))

    def calibrated(self, model: Model, calibration: Calibration, trained_on: Array) -> Model:
        assert isinstance(model, CurveModel)
        return Calibrated.of(model, self._average(trained_on), calibration)

    def test(self, fold: Fold, model: Model) -> tuple[HeldOutPredictions, float]:
        """The fold's predictions, and the error that models are chosen by.

        Where coding comes late, that is the mean of the errors with the stays' coding and without it.
        """
        curves, uncoded_risk, error = None, None, np.nan
        if isinstance(model, CurveModel):
            inputs, outcome = self.data.take(fold.test)
            curves = model.predict_curves(inputs)
            error = self._error(outcome, curves)
            if coded_late(inputs):
                before_coding = model.predict_curves(uncoded(inputs))
                uncoded_risk = before_coding.risk(model.horizon)
                error = (error + self._error(outcome, before_coding)) / 2
        trained_on = self.data.outcome.take(fold.train)
        predictions = HeldOutPredictions.of(
            model, self.data, fold.test, trained_on, fold.number, self.whole_range, curves, uncoded_risk
        )
        return predictions, error

    def _error(self, outcome: Outcome, curves: Curves) -> float:
        """The mean Brier score on the days by which each tenth of the readmissions have come."""
        until = min(self.choose_until, curves.times[-1])
        times = outcome.time[outcome.cases(until)]
        days = np.quantile(times, np.arange(1, 10) / 10, method="lower") if len(times) else [self.model.horizon]
        return float(np.mean([metrics.brier(*outcome, curves.risk(day), day) for day in days]))

    def _average(self, rows: Array) -> AverageHazard:
        """The average hazard of these rows. All folds share its stages and causes, so their evidence can be pooled."""
        assert self.stages is not None
        causes = causes_of(self.data.outcome.event)
        return AverageHazard.fit(self.data.outcome.take(rows), self.model.horizon, self.stages, causes)
