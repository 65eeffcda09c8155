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
    """The discharges in a week, over the middle nine tenths of them. An extract's first and last are often strays."""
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
    """Each forecast's net `benefit` at the `thresholds`, with NaN where it is withheld, and what its `calls` find."""

    thresholds: Array = field(default_factory=lambda: np.zeros(0))
    benefit: dict[str, Array] = field(default_factory=dict)
    calls: dict[str, list[Calls]] = field(default_factory=dict)


def acting(
    outcome: Outcome, risks: Mapping[str, Array], horizon: float, patient: Array, rate: float, share: float
) -> Acting:
    """It is empty if there are too few cases. `share` is that of the rows that the team can call."""
    case = outcome.cases(horizon)
    if case.sum() < 2 * privacy.SMALLEST_GROUP or np.isnan(rate):
        return Acting()
    thresholds = np.linspace(0, min(4 * rate, (1 + rate) / 2), 41)[1:]
    benefit = {}
    for name, risk in {**risks, EVERYBODY: np.ones(len(patient))}.items():
        may_be_shown = _safe_thresholds(thresholds, risk[case], patient[case])
        benefit[name] = np.where(may_be_shown, metrics.net_benefit(*outcome, risk, thresholds, horizon), np.nan)
    options = {name: calls(outcome, risk, horizon, patient, share) for name, risk in risks.items()}
    return Acting(thresholds, benefit, options)


def _safe_thresholds(thresholds: Array, risk: Array, patient: Array) -> list[bool]:
    """Which points of a decision curve may be shown, from the cases' risks.

    The cases above a threshold must be a group or nobody, and so must those between it and the last point shown.
    """
    safe, flagged_before = [], np.ones(len(risk), bool)
    for threshold in thresholds:
        flagged = risk >= threshold
        is_safe = all(
            privacy.is_group(patient[rows]) or not rows.any() for rows in (flagged, flagged_before & ~flagged)
        )
        safe.append(is_safe)
        if is_safe:
            flagged_before = flagged
    return safe


def calls(outcome: Outcome, risk: Array, horizon: float, patient: Array, capacity: float) -> list[Calls]:
    """What the calls find at the team's capacity, and at half and twice that.

    An option is left out if it finds only a few patients more or fewer than another, or than no calls at all.
    """
    case, weight = status(outcome, horizon)
    options, shown = [], [np.zeros(len(risk))]
    for share in (capacity, capacity / 2, capacity * 2):
        if share >= 1:
            continue
        called = top_share(risk, share)
        steps = [np.abs(called - other) * case for other in shown]
        is_apart = all(step.sum() >= privacy.SMALLEST_GROUP and privacy.is_group(patient[step > 0]) for step in steps)
        if is_apart and privacy.splits_safely(called[case] > 0, patient[case]):
            draws = resample({"found": mean_of(called, case * weight), "rate": mean_of(case, called * weight)}, patient)
            rate, low, high = draws["rate"].estimate()
            calls_for_each = Estimate(*ratio(1, [rate, high, low]))
            options.append(Calls(share, draws["found"].estimate(), calls_for_each))
            shown.append(called)
    return sorted(options)
