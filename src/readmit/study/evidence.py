"""The figures of a report, from forecasts for patients that the model had not seen."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from readmit import metrics
from readmit.arrays import READMITTED, Array, Outcome, ratio
from readmit.metrics.accuracy import mean_of
from readmit.metrics.decision import top_share
from readmit.metrics.intervals import Draws, Estimate, mean_over, resample
from readmit.metrics.population import Statistic, status
from readmit.study.dataset import Dataset
from readmit.study.describe import SMALLEST_COUNT
from readmit.study.trials import AT_HORIZON, Test

POOLED = ("calibration_slope", "observed_expected")
CALIBRATION_DAYS = (7, 30, 90)
CALL_SHARES = (0.05, 0.1, 0.2)


class Point(NamedTuple):
    """A group's mean predicted risk, and the share of it that came back."""

    predicted: float
    observed: Estimate


class Check(NamedTuple):
    """One forecast at one horizon, on some rows."""

    rows: int
    cases: int
    auroc: Estimate
    observed_expected: Estimate
    calibration_slope: Estimate


class RiskGroup(NamedTuple):
    name: str
    days: Array
    observed: Array
    predicted: dict[float, float]


class Calls(NamedTuple):
    """Calling the top `share`: the share of readmissions `found`, and the calls for `each` one."""

    share: float
    found: Estimate
    each: Estimate


@dataclass(frozen=True)
class Evidence:
    """`scores` covers the models and the yardsticks; the rest is of the `chosen` one, unless it is by name."""

    data: Dataset
    chosen: str
    models: list[str]
    tests: Mapping[str, Sequence[Test]]
    cases: int
    rate: Estimate
    scores: dict[str, dict[str, Draws]]
    uncoded: dict[str, dict[str, Draws]]
    by_day: dict[float, Check]
    calibration: dict[float, list[Point]]
    risk_groups: list[RiskGroup]
    thresholds: Array
    benefit: dict[str, Array]
    calls: dict[str, list[Calls]]

    def difference(self, model: str, other: str, metric: str = "auroc") -> Estimate:
        return self.scores[model][metric].minus(self.scores[other][metric]).estimate()

    def p(self, model: str, other: str) -> float:
        """The paired t-test of AUROC over the folds."""
        first, second = (
            [metrics.auroc(*t.outcome, t.risks[t.horizon], t.horizon) for t in self.tests[name]]
            for name in (model, other)
        )
        return metrics.paired_t_test(first, second)


def gather(
    data: Dataset,
    models: Mapping[str, Sequence[Test]],
    yardsticks: Mapping[str, Sequence[Test]],
    chosen: str,
    rivals: Sequence[str],
) -> Evidence:
    """`rivals` are the yardsticks that the decision curve and the calls are also given for."""
    horizon, patient, outcome, tests = data.study.run.horizon, data.X.patient, data.outcome, {**models, **yardsticks}
    at_horizon, risks = status(outcome, horizon), pooled_risks(tests[chosen])
    cases, rate = int(at_horizon.case.sum()), resample({"": mean_of(*at_horizon)}, patient)[""].estimate()
    by_day = {day: check(outcome, risk, day, patient) for day, risk in risks.items()}
    enough = cases >= 2 * SMALLEST_COUNT and not np.isnan(rate.value)
    acting = {name: pooled_risks(tests[name])[horizon] for name in (chosen, *rivals) if name in tests and enough}
    thresholds = np.linspace(0, min(4 * rate.value, (1 + rate.value) / 2), 41)[1:] if enough else np.zeros(0)
    flagging = acting | ({"Everybody": np.ones(len(patient))} if enough else {})
    return Evidence(
        data,
        chosen,
        list(models),
        tests,
        cases,
        rate,
        scores={name: scores(each, outcome, patient) for name, each in tests.items()},
        uncoded={
            name: scores([test.before_coding() for test in each], outcome, patient, ("auroc", *POOLED))
            for name, each in models.items()
            if each[0].uncoded_risk is not None
        },
        by_day={
            day: found
            for day, found in by_day.items()
            if found.cases >= SMALLEST_COUNT and not np.isnan(found.auroc.value)
        },
        calibration={
            day: calibration(outcome, risks[day], day, patient) if day in risks else []
            for day in sorted({horizon, *(CALIBRATION_DAYS if data.from_records else ())})
        },
        risk_groups=risk_groups(outcome, risks, horizon),
        thresholds=thresholds,
        benefit={name: metrics.net_benefit(*outcome, risk, thresholds, horizon) for name, risk in flagging.items()},
        calls={name: calls(outcome, risk, horizon, patient) for name, risk in acting.items()},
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


def check(outcome: Outcome, risk: Array, horizon: float, patient: Array) -> Check:
    at_horizon = status(outcome, horizon)
    draws = resample({name: AT_HORIZON[name](at_horizon, risk) for name in Check._fields[2:]}, patient)
    return Check(len(risk), int(at_horizon.case.sum()), *(each.estimate() for each in draws.values()))


def calibration(outcome: Outcome, risk: Array, horizon: float, patient: Array) -> list[Point]:
    """Up to ten groups by risk, each with about 25 cases or more on average."""
    at_horizon = status(outcome, horizon)
    cases = int(at_horizon.case.sum())
    if cases < 2 * SMALLEST_COUNT or np.isnan(at_horizon.weight).any():
        return []
    points = []
    for rows in groups(risk, np.linspace(0, 1, np.clip(cases // 25, 2, 10) + 1)[1:-1]):
        if len(rows) >= SMALLEST_COUNT:
            observed = resample({"": mean_of(*status(outcome.take(rows), horizon))}, patient[rows])[""].estimate()
            points.append(Point(float(risk[rows].mean()), observed))
    return points


def calls(outcome: Outcome, risk: Array, horizon: float, patient: Array) -> list[Calls]:
    """For each share whose calls would find 11 readmissions or more."""
    case, weight = status(outcome, horizon)
    found = []
    for share in CALL_SHARES:
        called = top_share(risk, share)
        if (called * case).sum() >= SMALLEST_COUNT:
            draws = resample({"found": mean_of(called, case * weight), "rate": mean_of(case, called * weight)}, patient)
            rate, low, high = draws["rate"].estimate()
            found.append(Calls(share, draws["found"].estimate(), Estimate(*ratio(1, [rate, high, low]))))
    return found


def risk_groups(outcome: Outcome, risks: Mapping[float, Array], horizon: float) -> list[RiskGroup]:
    """What happened to the lowest half by risk, the middle, and the highest tenth (or thirds, in small data)."""
    cuts, names = [0.5, 0.9], ["Lowest half", "Next 40%", "Highest 10%"]
    if (outcome.event == READMITTED).sum() < 300:
        cuts, names = [1 / 3, 2 / 3], ["Lowest third", "Middle third", "Highest third"]
    parts = groups(risks[horizon], cuts)
    if len(parts) < len(names) or min(map(len, parts)) < SMALLEST_COUNT:
        return []
    # Curves end while every group still has enough rows in view.
    last = min(np.sort(outcome.time[rows])[-SMALLEST_COUNT] for rows in parts)
    days = np.linspace(0, min(last, max(365, 2 * horizon)), 366)
    return [
        RiskGroup(
            name,
            days,
            metrics.aalen_johansen(*outcome.take(rows)).risk(days)[0],
            {day: float(risk[rows].mean()) for day, risk in risks.items() if day <= days[-1]},
        )
        for name, rows in zip(names, parts, strict=True)
        if days[-1] > 0
    ]


def groups(risk: Array, cuts: Sequence[float] | Array) -> list[Array]:
    """Row numbers between quantiles of risk. Equal risks stay together."""
    group = np.searchsorted(np.quantile(risk, cuts), risk)
    return [np.flatnonzero(group == each) for each in np.unique(group)]
