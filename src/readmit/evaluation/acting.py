"""What acting on a forecast would find: calls to the patients at highest risk, and the decision curve."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from readmit import metrics
from readmit.core import privacy
from readmit.core.arrays import Array, Outcome, ratio
from readmit.core.errors import InputError
from readmit.core.settings import USUAL_CALLED_SHARE
from readmit.metrics.accuracy import mean_of, top_share
from readmit.metrics.intervals import Estimate, resample
from readmit.metrics.population import status
from readmit.training.dataset import Dataset

EVERYBODY = "Everybody"


class Capacity(NamedTuple):
    """The `share` of the rows that get a call, and the calls a `week` that this makes where dates are real."""

    share: float
    week: float | None
    is_stated: bool

    @classmethod
    def of(cls, data: Dataset) -> "Capacity":
        settings = data.study.report
        rows_a_week = _rows_a_week(data)
        if settings.calls_per_week is None:
            share = settings.called_share
        elif rows_a_week is None:
            raise InputError("report.calls_per_week needs records with real dates. Use report.called_share instead.")
        elif settings.calls_per_week >= rows_a_week:
            raise InputError(
                f"report.calls_per_week is {settings.calls_per_week:g}, and there are only about {rows_a_week:,.0f} "
                "discharges a week, so everybody would be called. Give a smaller number, or leave it out."
            )
        else:
            share = settings.calls_per_week / rows_a_week
        return cls(share, rows_a_week and share * rows_a_week, is_stated=share != USUAL_CALLED_SHARE)


def _rows_a_week(data: Dataset) -> float | None:
    """Over the middle nine tenths of the discharges, since the first and last of an extract are often stragglers."""
    if data.end is None:
        return None
    days = data.who["discharge"].to_physical().to_numpy()
    first, last = np.quantile(days, [0.05, 0.95], method="nearest")
    return float(7 * ((days >= first) & (days <= last)).sum() / (last - first + 1))


class Calls(NamedTuple):
    """Calling the top `share`: the share of readmissions `found`, and the calls for `each` one."""

    share: float
    found: Estimate
    each: Estimate


@dataclass(frozen=True)
class Acting:
    """By the forecast's name. `benefit` is at the `thresholds`, and NaN where it would describe a few patients."""

    thresholds: Array = field(default_factory=lambda: np.zeros(0))
    benefit: dict[str, Array] = field(default_factory=dict)
    calls: dict[str, list[Calls]] = field(default_factory=dict)


def acting(
    outcome: Outcome, risks: Mapping[str, Array], horizon: float, patient: Array, rate: float, share: float
) -> Acting:
    """Empty if there are too few cases. `share` is that of the rows that the team can call."""
    case = status(outcome, horizon).case
    if case.sum() < 2 * privacy.SMALLEST_GROUP or np.isnan(rate):
        return Acting()
    thresholds = np.linspace(0, min(4 * rate, (1 + rate) / 2), 41)[1:]

    def benefit(risk: Array) -> Array:
        safe, flagged_before = [], case
        for threshold in thresholds:  # The step from one point to the next must be a group's too, or nobody's.
            flagged = case & (risk >= threshold)
            sides = (flagged, flagged_before & ~flagged)
            safe.append(all(privacy.is_group(patient[rows]) or not rows.any() for rows in sides))
            flagged_before = flagged if safe[-1] else flagged_before
        return np.where(safe, metrics.net_benefit(*outcome, risk, thresholds, horizon), np.nan)

    return Acting(
        thresholds,
        {name: benefit(risk) for name, risk in {**risks, EVERYBODY: np.ones(len(patient))}.items()},
        {name: calls(outcome, risk, horizon, patient, share) for name, risk in risks.items()},
    )


def calls(outcome: Outcome, risk: Array, horizon: float, patient: Array, capacity: float) -> list[Calls]:
    """At the team's capacity, and at half and twice that, if each finds a group more or fewer than the others."""
    case, weight = status(outcome, horizon)
    options, shown = [], [np.zeros(len(risk))]
    for share in (share for share in (capacity, capacity / 2, capacity * 2) if share < 1):
        called = top_share(risk, share)
        steps = [np.abs(called - other) * case for other in shown]
        is_apart = all(step.sum() >= privacy.SMALLEST_GROUP and privacy.is_group(patient[step > 0]) for step in steps)
        if is_apart and privacy.splits_safely(called[case] > 0, patient[case]):
            draws = resample({"found": mean_of(called, case * weight), "rate": mean_of(case, called * weight)}, patient)
            rate, low, high = draws["rate"].estimate()
            options.append(Calls(share, draws["found"].estimate(), Estimate(*ratio(1, [rate, high, low]))))
            shown.append(called)
    return sorted(options)
