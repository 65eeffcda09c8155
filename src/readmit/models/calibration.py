"""The one calibration step: any model's hazards, corrected by what became of patients whom it had not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from readmit.core.arrays import Array
from readmit.core.curves import Curves, days_ahead
from readmit.core.errors import InputError
from readmit.features.encoding.news import LEVEL_DAYS, News, spline_basis
from readmit.features.inputs import Inputs, Rows
from readmit.features.late_coding import awaits_coding, without_partial_coding
from readmit.models.average import AverageHazard, Exposure
from readmit.models.base import CurveModel, estimator
from readmit.models.hazards import Loss
from readmit.models.landmarks import Landmarks, Limits

LEVEL_SD = (*[1.0] * len(LEVEL_DAYS), 0.5)
"""The prior's standard deviations for the level: on each of the days, and for a stay that is not coded yet."""
SLOPE_SD = (*(0.02 + 0.08 * np.log1p(LEVEL_DAYS)), 0.2)
"""Those for the slope, which drifts as the days go by."""
BENDS = (0, 2)
"""The log hazard ratios at which the slope may change. They make three ranges."""
RANGE_SD = (0.05, 0.1, 0.6)
"""Those for the slope in each range. The highest is the least sure: many risk factors seldom simply multiply."""
OVERALL_SD = 0.3
"""That for a change of slope in all the ranges alike."""
STAGE_SHARE = 0.75
"""A stage's own correction is expected to be this share of the one that all stages have in common."""
LEAST_SLOPE = 0.05
MOST_DISCHARGES, MOST_LATER_DAYS = 25_000, 25_000
MOST_STEPS, TOLERANCE = 50, 0.5


class Forecasts(NamedTuple):
    """A model's log hazard ratios on some days at home, with what a correction may depend on."""

    log_ratios: Array
    days_home: Array
    awaits_coding: Array

    @classmethod
    def of(cls, model: CurveModel, average: AverageHazard, inputs: Inputs) -> "Forecasts":
        log_ratios = average.log_ratios(model.predict_curves(inputs), inputs.days_home)
        return cls(log_ratios, inputs.days_home, awaits_coding(inputs))


class Evidence(NamedTuple):
    """Forecasts for patients whom the model had not seen, and what became of them."""

    forecasts: Forecasts
    exposure: Exposure

    @classmethod
    def of(cls, model: CurveModel, average: AverageHazard, unseen: Rows, share: float = 1) -> "Evidence":
        """Forecasts for a sample of the days after these discharges, which are the given `share` of the study."""
        most = Limits(share * MOST_DISCHARGES, share * MOST_LATER_DAYS if model.news else 0)
        days = Landmarks.drawn(unseen, model.horizon, model.seed, most)
        (inputs, outcome), weight = days.coded_and_not()
        exposure = average.exposure(inputs.days_home, outcome).weighted(weight[:, None, None])
        return cls(Forecasts.of(model, average, inputs), exposure)


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each cause and stage, a log hazard ratio becomes `level + slope × itself`, with a new slope at each bend.

    Level and slope depend on the days at home, and on whether the stay is coded. They maximise the likelihood under a
    normal prior, so few events change little. A slope is kept above `least_slope`, so that patients keep their order.

    Attributes:
        levels, slopes: Shaped (causes, stages, terms). They are 0 for a model that needs no correction.
        slopes_by_range: What each range between the bends adds to the slope, shaped (causes, stages, ranges).
    """

    levels: Array
    slopes: Array
    slopes_by_range: Array
    level_days: tuple[int, ...] = LEVEL_DAYS
    bends: tuple[float, ...] = BENDS
    least_slope: float = LEAST_SLOPE

    @classmethod
    def fit(cls, folds: Sequence[Evidence], start: "Calibration | None" = None) -> "Calibration":
        """A `start` that is near the answer only saves time."""
        forecasts = Forecasts(*_concatenated([fold.forecasts for fold in folds]))
        exposure = Exposure(*_concatenated([fold.exposure for fold in folds]))
        _, causes, stages = forecasts.log_ratios.shape
        coefficients = np.zeros((causes, stages, len(LEVEL_SD) + len(SLOPE_SD) + len(RANGE_SD)))
        if start:
            coefficients[:] = np.concatenate([start.levels, start.slopes, start.slopes_by_range], axis=2)
        for cause in range(causes):
            of_cause = forecasts._replace(log_ratios=forecasts.log_ratios[:, [cause]])
            coefficients[cause] = _fit_cause(of_cause, exposure.of_cause(cause), coefficients[cause])
        levels, slopes, slopes_by_range = np.split(coefficients, np.cumsum([len(LEVEL_SD), len(SLOPE_SD)]), axis=2)
        return cls(levels, slopes, slopes_by_range)

    def corrected(self, forecasts: Forecasts) -> Array:
        """Returns the forecasts' log hazard ratios after calibration."""
        terms = _terms(forecasts, self.level_days)
        level, slope = (np.einsum("nt,cst->ncs", terms, each) for each in (self.levels, self.slopes))
        slopes = np.maximum(1 + slope[..., None] + self.slopes_by_range, self.least_slope)
        return level + (slopes * _within_ranges(forecasts.log_ratios, self.bends)).sum(axis=-1)


@estimator
class Calibrated(CurveModel):
    """A trained model, `model_`, under its calibration. Within a stage, every curve has the average patient's shape."""

    saves = ("model_", "average_", "calibration_")

    @classmethod
    def of(cls, model: CurveModel, average: AverageHazard, calibration: Calibration) -> "Calibrated":
        self = cls(horizon=model.horizon, seed=model.seed)
        self.model_, self.calibration_ = model, calibration
        self.average_ = replace(average, times=np.union1d(average.times, days_ahead(average.times[-1], model.horizon)))
        self.until_, self.tuned_, self.left_out_ = model.until_, model.tuned_, model.left_out_
        return self

    @property
    def reads_codes(self) -> bool:
        return self.model_.reads_codes

    @property
    def news(self) -> News | None:
        return self.model_.news

    def check(self, inputs: Inputs) -> None:
        raise InputError("A calibration is made by a run. To train the model under it again, fit its `model_`.")

    def _curves(self, inputs: Inputs) -> Curves:
        forecasts = Forecasts.of(self.model_, self.average_, without_partial_coding(inputs))
        return self.average_.curves(inputs.days_home, self.calibration_.corrected(forecasts))


def _concatenated(records: Sequence[Sequence[Array]]) -> list[Array]:
    """Joins records of arrays field by field."""
    return [np.concatenate(field) for field in zip(*records, strict=True)]


def _terms(forecasts: Forecasts, level_days: Sequence[int]) -> Array:
    """Returns the covariates that levels and slopes depend on, shaped (rows, terms)."""
    return np.column_stack([spline_basis(forecasts.days_home, level_days), forecasts.awaits_coding])


def _within_ranges(log_ratios: Array, bends: Sequence[float]) -> Array:
    """Returns how much of the way from 0 to each log ratio lies in each range, on a further axis."""
    low, high = np.r_[-np.inf, bends], np.r_[bends, np.inf]
    return log_ratios[..., None].clip(low, high) - np.clip(0, low, high)


def _prior_precision(stages: int) -> Array:
    among_ranges = OVERALL_SD**2 + np.diag(np.square(RANGE_SD))
    among_terms = linalg.block_diag(np.diag(np.square([*LEVEL_SD, *SLOPE_SD])), among_ranges)
    among_stages = 1 + STAGE_SHARE**2 * np.eye(stages)
    return np.linalg.inv(np.kron(among_stages, among_terms))


def _fit_cause(forecasts: Forecasts, exposure: Exposure, start: Array) -> Array:
    """Returns one cause's levels and slopes side by side, shaped (stages, terms), at the mode of their posterior."""
    log_ratios = forecasts.log_ratios[:, 0]
    covariates = _terms(forecasts, LEVEL_DAYS).T

    def terms_of(log_ratio: Array) -> Array:
        return np.vstack([covariates, covariates * log_ratio, _within_ranges(log_ratio, BENDS).T], dtype=np.float32)

    terms = np.array([terms_of(of_stage) for of_stage in log_ratios.T])  # Shaped (stages, terms, rows)
    precision = _prior_precision(len(start))

    def loss(coefficients: Array) -> Loss:
        by_stage = coefficients.reshape(len(start), 1, -1).astype(np.float32)
        of_rows = exposure.loss(log_ratios + (by_stage @ terms)[:, 0].T)
        gradient = of_rows.gradient.T[:, :, None].astype(np.float32)
        curvature = of_rows.curvature.T[:, :, None].astype(np.float32)
        gradient_of_prior = precision @ coefficients
        return Loss(
            of_rows.value + float(gradient_of_prior @ coefficients) / 2,
            (terms @ gradient).ravel() + gradient_of_prior,
            linalg.block_diag(*(terms @ (curvature * terms.mT))) + precision,
        )

    return _minimise(loss, start.ravel()).reshape(start.shape)


def _minimise(loss: Callable[[Array], Loss], coefficients: Array) -> Array:
    """Newton's method, in which a step is halved until the loss falls."""
    current = loss(coefficients)
    for _ in range(MOST_STEPS):
        step = np.linalg.solve(current.curvature, current.gradient)
        if current.gradient @ step < TOLERANCE:
            return coefficients - step
        trial = loss(coefficients - step)
        while trial.value > current.value and np.abs(step).max() > 1e-6:
            step /= 2
            trial = loss(coefficients - step)
        coefficients, current = coefficients - step, trial
    return coefficients
