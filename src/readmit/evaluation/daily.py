"""The daily list, judged as it is used: on patients who are still at home, against the list frozen at discharge."""

from typing import NamedTuple

import numpy as np

from readmit.core import privacy
from readmit.core.privacy import Count, Published
from readmit.evaluation.evidence import can_be_judged
from readmit.metrics.accuracy import mean_of, top_share
from readmit.metrics.calibration import observed_expected_of
from readmit.metrics.discrimination import auroc_of
from readmit.metrics.intervals import UNKNOWN, Estimate, resample
from readmit.metrics.population import status
from readmit.training.daily import DailyPredictions


class DayAtHome(NamedTuple):
    """`found` is the share of the calls that reach somebody who comes back within the horizon."""

    day: int
    rows: Published
    observed_expected: Estimate
    auroc: Estimate
    frozen_auroc: Estimate
    gain: Estimate
    found: Estimate
    frozen_found: Estimate


def by_days_at_home(predictions: DailyPredictions, horizon: float, called_share: float) -> list[DayAtHome]:
    """For the days with enough readmissions."""
    days = (
        _judged(predictions.take(predictions.days_home == day), horizon, called_share)
        for day in np.unique(predictions.days_home)
    )
    return [day for day in days if day]


def _judged(at_home: DailyPredictions, horizon: float, called_share: float) -> DayAtHome | None:
    patient, at_horizon = at_home.patient, status(at_home.outcome, horizon)
    case, weight = at_horizon
    if not can_be_judged(case, patient) or np.isnan(weight).any():
        return None
    called, frozen_called = (top_share(risk, called_share) for risk in (at_home.risk, at_home.frozen))
    statistics = {
        "ratio": observed_expected_of(at_horizon, at_home.risk),
        "auroc": auroc_of(at_horizon, at_home.risk),
        "frozen auroc": auroc_of(at_horizon, at_home.frozen),
        "found": mean_of(case, called * weight),
        "frozen found": mean_of(case, frozen_called * weight),
    }
    draws = resample(statistics, patient)
    found = [draws["found"].estimate(), draws["frozen found"].estimate()]
    if not all(can_be_judged(case[each > 0], patient[each > 0]) for each in (called, frozen_called)):
        found = [UNKNOWN, UNKNOWN]
    return DayAtHome(
        int(at_home.days_home[0]),
        privacy.publish([Count.of(patient)], rounded=True)[0],  # Or one day's less the next's could be a few patients.
        draws["ratio"].estimate(),
        draws["auroc"].estimate(),
        draws["frozen auroc"].estimate(),
        draws["auroc"].minus(draws["frozen auroc"]).estimate(),
        *found,
    )
