"""The figures of a report, from forecasts for patients that the model had not seen."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from readmit.arrays import READMITTED, Array, Outcome
from readmit.metrics import aalen_johansen
from readmit.metrics.accuracy import mean_of
from readmit.metrics.intervals import Draws, Estimate, mean_over, resample
from readmit.metrics.population import Statistic, status
from readmit.study.crossval import AT_HORIZON, Test
from readmit.study.dataset import Dataset
from readmit.study.describe import SMALLEST_COUNT

POOLED = ("calibration_slope", "observed_expected")


class Point(NamedTuple):
    """A group's mean predicted risk, and the share of it that came back."""

    predicted: float
    observed: Estimate


class RiskGroup(NamedTuple):
    name: str
    days: Array
    observed: Array
    predicted: dict[float, float]


@dataclass(frozen=True)
class Evidence:
    data: Dataset
    chosen: str
    folds: int
    cases: int
    rate: Estimate
    scores: dict[str, dict[str, Draws]]
    calibration: list[Point]
    risk_groups: list[RiskGroup]


def gather(data: Dataset, tests: Mapping[str, Sequence[Test]], chosen: str) -> Evidence:
    horizon, patient = data.study.run.horizon, data.X.patient
    at_horizon, risks = status(data.outcome, horizon), pooled_risks(tests[chosen])
    return Evidence(
        data,
        chosen,
        folds=len(tests[chosen]),
        cases=int(at_horizon.case.sum()),
        rate=resample({"": mean_of(at_horizon.case, at_horizon.weight)}, patient)[""].estimate(),
        scores={name: scores(each, data.outcome, patient) for name, each in tests.items()},
        calibration=calibration(data.outcome, risks[horizon], horizon, patient),
        risk_groups=risk_groups(data.outcome, risks, horizon),
    )


def pooled_risks(tests: Sequence[Test]) -> dict[float, Array]:
    """Each row's risks, from the fold that tested it, at the days that every fold reaches."""
    order = np.argsort(np.concatenate([test.rows for test in tests]))
    days = [day for day in tests[0].risks if all(day in test.risks for test in tests)]
    return {day: np.concatenate([test.risks[day] for test in tests])[order] for day in days}


def scores(tests: Sequence[Test], outcome: Outcome, patient: Array, only: Collection[str] = ()) -> dict[str, Draws]:
    """Means over the folds. Calibration pools them, as one fold seldom has the events to show it.

    The resamples depend only on `patient`, so two models' draws are paired.
    """
    by_fold = [(test.rows, test.statistics()) for test in tests]
    statistics: dict[str, Statistic] = {
        name: mean_over([(rows, each[name]) for rows, each in by_fold]) for name in by_fold[0][1]
    }
    horizon = tests[0].horizon
    at_horizon, risk = status(outcome, horizon), pooled_risks(tests)[horizon]
    statistics |= {name: AT_HORIZON[name](at_horizon, risk) for name in POOLED}
    if all(np.ptp(test.risks[horizon]) == 0 for test in tests):
        statistics["calibration_slope"] = lambda counts: np.nan  # Only the folds differ, not the patients.
    return resample({name: each for name, each in statistics.items() if name in only or not only}, patient)


def calibration(outcome: Outcome, risk: Array, horizon: float, patient: Array) -> list[Point]:
    """Up to ten groups by risk, each with about 25 cases or more on average."""
    cases = int(status(outcome, horizon).case.sum())
    if cases < 2 * SMALLEST_COUNT:
        return []
    points = []
    for rows in groups(risk, np.linspace(0, 1, np.clip(cases // 25, 2, 10) + 1)[1:-1]):
        case, weight = status(outcome.take(rows), horizon)
        if len(rows) >= SMALLEST_COUNT:
            observed = resample({"": mean_of(case, weight)}, patient[rows])[""].estimate()
            points.append(Point(float(risk[rows].mean()), observed))
    return points


def risk_groups(outcome: Outcome, risks: Mapping[float, Array], horizon: float) -> list[RiskGroup]:
    """What happened to the lowest half by risk, the middle, and the highest tenth (or thirds, in small data)."""
    cuts, names = [0.5, 0.9], ["Lowest half", "Next 40%", "Highest 10%"]
    if (outcome.event == READMITTED).sum() < 300:
        cuts, names = [1 / 3, 2 / 3], ["Lowest third", "Middle third", "Highest third"]
    parts = groups(risks[horizon], cuts)
    if len(parts) < len(names) or min(map(len, parts)) < SMALLEST_COUNT:
        return []
    # Curves end while every group still has enough rows in view.
    last = min(min(np.sort(outcome.time[rows])[-SMALLEST_COUNT] for rows in parts), max(365, 2 * horizon))
    days = np.linspace(0, last, 366)
    return [
        RiskGroup(
            name,
            days,
            aalen_johansen(*outcome.take(rows)).risk(days)[0],
            {day: float(risk[rows].mean()) for day, risk in risks.items() if day <= last},
        )
        for name, rows in zip(names, parts, strict=True)
    ]


def groups(risk: Array, cuts: Sequence[float] | Array) -> list[Array]:
    """Row numbers between quantiles of risk. Equal risks stay together."""
    group = np.searchsorted(np.quantile(risk, cuts), risk)
    return [np.flatnonzero(group == each) for each in np.unique(group)]
