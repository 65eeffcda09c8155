"""What happened over time: to everybody, and to groups by predicted risk."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit import metrics
from readmit.core import privacy
from readmit.core.arrays import READMITTED, Array, Outcome
from readmit.evaluation.evidence import quantile_groups
from readmit.metrics.population import causes_of

EVENTS_FOR_A_TENTH = 300


class Incidence(NamedTuple):
    """A cumulative incidence, at days far enough apart that no rise stands for a few patients."""

    days: Array
    risk: Array


class RiskGroup(NamedTuple):
    name: str
    observed: Incidence
    predicted: dict[float, float]


def incidences(outcome: Outcome, patient: Array, until: float) -> dict[int, Incidence]:
    """By cause, for those that enough patients have."""
    curves = {cause: _incidence(outcome, patient, cause, until) for cause in causes_of(outcome.event)}
    return {cause: curve for cause, curve in curves.items() if len(curve.days) > 1}


def risk_groups(outcome: Outcome, risks: Mapping[float, Array], horizon: float, patient: Array) -> list[RiskGroup]:
    """The lowest half by risk, the middle, and the highest tenth (or thirds, in small data)."""
    cuts, names = [0.5, 0.9], ["Lowest half", "Next 40%", "Highest 10%"]
    if (outcome.event == READMITTED).sum() < EVENTS_FOR_A_TENTH:
        cuts, names = [1 / 3, 2 / 3], ["Lowest third", "Middle third", "Highest third"]
    group, groups = quantile_groups(risks[horizon], cuts), []
    for number, name in enumerate(names):
        rows = group == number
        observed = _incidence(outcome.take(rows), patient[rows], READMITTED, until=max(365, 2 * horizon))
        if len(observed.days) == 1:
            return []
        predicted = {day: float(risk[rows].mean()) for day, risk in risks.items() if day <= observed.days[-1]}
        groups.append(RiskGroup(name, observed, predicted))
    return groups


def _incidence(outcome: Outcome, patient: Array, cause: int, until: float) -> Incidence:
    """It ends while enough patients are still followed."""
    followed = privacy.span(pl.Series(outcome.time), patient)
    if followed is None:
        return Incidence(np.zeros(1), np.zeros(1))
    shown = (outcome.event == cause) & (outcome.time <= min(until, followed[1]))
    days = privacy.group_ends(outcome.time[shown], patient[shown])
    risk = metrics.aalen_johansen(*outcome).risk(days, cause)[0]
    return Incidence(np.r_[0, days], np.r_[0, risk])
