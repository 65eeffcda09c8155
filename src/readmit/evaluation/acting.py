"""What acting on a forecast would find: calls to the patients at highest risk, and the decision curve."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from readmit import metrics
from readmit.core import privacy
from readmit.core.arrays import Array, Outcome, ratio
from readmit.metrics.accuracy import mean_of
from readmit.metrics.decision import top_share
from readmit.metrics.intervals import Estimate, resample
from readmit.metrics.population import status

CALL_SHARES = (0.05, 0.1, 0.2)
EVERYBODY = "Everybody"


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


def acting(outcome: Outcome, risks: Mapping[str, Array], horizon: float, patient: Array, rate: float) -> Acting:
    """Empty if there are too few cases."""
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
        {name: calls(outcome, risk, horizon, patient) for name, risk in risks.items()},
    )


def calls(outcome: Outcome, risk: Array, horizon: float, patient: Array) -> list[Calls]:
    """For each share that finds a group of readmitted patients beyond those of the share before."""
    case, weight = status(outcome, horizon)
    options, called_before = [], np.zeros(len(risk))
    for share in CALL_SHARES:
        called = top_share(risk, share)
        newly_called = case & (called > called_before)
        enough_are_new = (called - called_before)[newly_called].sum() >= privacy.SMALLEST_GROUP
        is_safe = privacy.is_group(patient[newly_called]) and privacy.splits_safely(called[case] > 0, patient[case])
        if enough_are_new and is_safe:
            draws = resample({"found": mean_of(called, case * weight), "rate": mean_of(case, called * weight)}, patient)
            rate, low, high = draws["rate"].estimate()
            options.append(Calls(share, draws["found"].estimate(), Estimate(*ratio(1, [rate, high, low]))))
            called_before = called
    return options
