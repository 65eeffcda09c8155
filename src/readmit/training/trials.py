"""One model on one fold: trained, and scored on patients that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from readmit import metrics
from readmit.core.arrays import Array, Outcome, evenly_spaced
from readmit.core.curves import Curves
from readmit.features.late_coding import as_coded_and_not, coded_late, uncoded
from readmit.features.rows import Rows
from readmit.metrics.accuracy import brier_of, integrated_errors, mean_of
from readmit.metrics.calibration import calibration_slope_of, observed_expected_of
from readmit.metrics.discrimination import auprc_of, auroc_of, concordance_of
from readmit.metrics.population import Statistic, status, value_of
from readmit.models import CurveModel, Model
from readmit.training.folds import Fold

AT_HORIZON = {
    "auroc": auroc_of,
    "auprc": auprc_of,
    "brier": brier_of,
    "calibration_slope": calibration_slope_of,
    "observed_expected": observed_expected_of,
}
MOST_TO_CHOOSE_ON = 5000
USUAL_DAYS = (7, 14, 30, 60, 90, 180, 365)


@dataclass(frozen=True)
class HeldOutPredictions:
    """One fitted model's forecasts for some `rows` of a dataset, with what became of them."""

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
    ) -> "HeldOutPredictions":
        """The area and the IBS run to the training times' 90th percentile or, with `whole_range`, to their end.

        `curves` are the model's for these rows, if it has made them already.
        """
        inputs, outcome = data.take(rows)
        horizon = model.horizon
        uncoded_risk = model.predict_risk(uncoded(inputs)) if coded_late(data.inputs) else None
        if not isinstance(model, CurveModel):
            risk = model.predict_risk(inputs)
            return cls(fold, rows, outcome, horizon, {horizon: risk}, risk, uncoded_risk=uncoded_risk)
        curves = model.predict_curves(inputs) if curves is None else curves
        risks = {day: curves.risk(day) for day in sorted({horizon, *USUAL_DAYS}) if day <= curves.times[-1]}
        until = min(curves.times[-1] if whole_range else model.until_, outcome.time.max()) or horizon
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


@dataclass(frozen=True)
class Trial:
    """One model on one fold. `validation_ibs` is NaN for a model without a curve.

    `model` is kept if it can be given a daily update. It has not seen the validation rows.
    """

    test: HeldOutPredictions
    validation_ibs: float
    settled: dict[str, float]
    model: CurveModel | None = None


class Job(NamedTuple):
    """A model to try on every fold. Its validation IBS runs to `choose_until`."""

    model: Model
    data: Rows
    folds: Sequence[Fold]
    choose_until: float = np.inf
    whole_range: bool = False
    for_an_update: bool = False

    def planned(self) -> "Job":
        smallest = min((fold.train for fold in self.folds), key=len)
        return self._replace(model=self.model.planned_for(self.data.inputs[smallest]))


def try_fold(job: Job, fold: Fold) -> Trial:
    train, validation = job.data.take(fold.train), job.data.take(fold.validation)
    model = clone(job.model).fit(*train, validation=validation)
    score = np.nan
    if isinstance(model, CurveModel):
        # The saved model will be used both before and after a stay is coded, so it is chosen on both.
        sample = validation.take(evenly_spaced(len(fold.validation), MOST_TO_CHOOSE_ON))
        versions = as_coded_and_not(sample.inputs, coded_late(train.inputs))
        until = min(job.choose_until, train.outcome.time.max(), sample.outcome.time.max())
        score = float(np.mean([metrics.ibs(*sample.outcome, model.predict_curves(each), until) for each in versions]))
    kept = model if job.for_an_update and isinstance(model, CurveModel) and model.can_update else None
    if model.refits(len(fold.train)):
        train = job.data.take(np.union1d(fold.train, fold.validation))
        model = clone(model).fit(*train, settled=model.settled_)
    return Trial(
        HeldOutPredictions.of(model, job.data, fold.test, train.outcome, fold.number, job.whole_range),
        score,
        model.settled_,
        kept,
    )
