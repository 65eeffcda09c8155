"""How good the forecasts are, judged on patients that the model had not seen."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from readmit.core import privacy
from readmit.core.arrays import READMITTED, Array, Outcome
from readmit.core.privacy import Count, Published
from readmit.evaluation.margins import LEVEL, is_far_short
from readmit.metrics.accuracy import mean_of
from readmit.metrics.intervals import UNKNOWN, Draws, Estimate, mean_over, resample
from readmit.metrics.population import Statistic, not_estimable, status
from readmit.training.dataset import Dataset
from readmit.training.folds import AT_HORIZON, HeldOutPredictions, Tests

POOLED = ("calibration_slope", "observed_expected")
CHECKED = ("auroc", "observed_expected", "calibration_slope")
CALIBRATION_DAYS = (7, 30, 90)
CASES_A_POINT = 25

Estimates = dict[str, Estimate]


class Check(NamedTuple):
    """One forecast at one horizon, on some rows. The estimates are unknown if they would describe a few patients."""

    rows: Published
    cases: Published
    auroc: Estimate
    observed_expected: Estimate
    calibration_slope: Estimate


class Point(NamedTuple):
    """A group's mean predicted risk, and the share of it that came back."""

    predicted: float
    observed: Estimate


class Difference(NamedTuple):
    """One model's scores less another's, paired."""

    auroc: Estimate
    brier: Estimate
    concordance: Estimate


@dataclass(frozen=True)
class Evidence:
    """The scores of every model and baseline, and further figures for the `chosen` model.

    Attributes:
        events: The number of readmissions at any time.
        lacks_events: Whether only a few came by the horizon, where many were predicted.
        overall: The chosen model at the horizon. Its AUROC is the mean over the folds.
        scores: Those of the `models`, then those of the baselines.
        uncoded: The models' scores without the stay's own diagnoses.
        differences: Each model's scores less each baseline's.
        by_day: The chosen model at other horizons.
    """

    chosen: str
    models: list[str]
    folds: int
    events: Published
    lacks_events: bool
    rate: Estimate
    overall: Check
    scores: dict[str, Estimates]
    uncoded: dict[str, Estimates]
    differences: dict[tuple[str, str], Difference]
    by_day: dict[float, Check]
    calibration: dict[float, list[Point]]


def gather(data: Dataset, models: Tests, baselines: Tests, chosen: str) -> Evidence:
    horizon, patient, outcome = data.study.run.horizon, data.X.patient, data.outcome
    at_horizon = status(outcome, horizon)
    risks = pooled_risks(models[chosen])
    draws = {name: resampled_scores(tests, outcome, patient) for name, tests in {**models, **baselines}.items()}
    scores = {name: _estimates(each) for name, each in draws.items()}
    rate = estimate_of(mean_of(*at_horizon), patient)
    cases, predicted = int(at_horizon.case.sum()), risks[horizon][at_horizon.weight > 0].sum()
    calibration_days = sorted({horizon, *(CALIBRATION_DAYS if data.from_records else ())})
    return Evidence(
        chosen,
        list(models),
        folds=len(models[chosen]),
        events=privacy.publish([Count.of(patient[outcome.event == READMITTED])])[0],
        lacks_events=not privacy.is_group(patient[at_horizon.case]) and is_far_short(cases, predicted, LEVEL),
        rate=rate if can_be_judged(at_horizon.case, patient) else UNKNOWN,
        overall=Check(
            Published(len(patient)),
            published_cases(at_horizon.case, patient),
            *(scores[chosen][name] for name in CHECKED),
        ),
        scores=scores,
        uncoded={
            name: _estimates(resampled_scores([test.before_coding() for test in each], outcome, patient, CHECKED))
            for name, each in models.items()
            if each[0].uncoded_risk is not None
        },
        differences={
            (model, baseline): difference(draws[model], draws[baseline]) for model in models for baseline in baselines
        },
        by_day={} if data.is_yes_no else _by_day(outcome, risks, patient),
        calibration={
            day: calibration(outcome, risks[day], day, patient) if day in risks else [] for day in calibration_days
        },
    )


def estimate_of(statistic: Statistic, patient: Array) -> Estimate:
    """One statistic, with its interval from resampling patients."""
    return resample({"it": statistic}, patient)["it"].estimate()


def can_be_judged(case: Array, patient: Array) -> bool:
    """Whether figures that rest on who is a case may be given."""
    return bool(case.any()) and privacy.splits_safely(case, patient)


def published_cases(case: Array, patient: Array) -> Published:
    return privacy.publish([Count.of(patient[case]), Count.of(patient[~case])])[0]


def pooled_risks(tests: Sequence[HeldOutPredictions]) -> dict[float, Array]:
    """Each row's risks, from the fold that tested it, at the days that every fold reaches."""
    order = np.argsort(np.concatenate([test.rows for test in tests]))
    days = [day for day in tests[0].risks if all(day in test.risks for test in tests)]
    return {day: np.concatenate([test.risks[day] for test in tests])[order] for day in days}


def resampled_scores(
    tests: Sequence[HeldOutPredictions], outcome: Outcome, patient: Array, only: Collection[str] = ()
) -> dict[str, Draws]:
    """Each metric's mean over the folds. Calibration pools them, as one fold seldom has the events to show it.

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
        statistics["calibration_slope"] = not_estimable  # Only the folds differ, not the patients.
    if not can_be_judged(at_horizon.case, patient):
        statistics |= dict.fromkeys(AT_HORIZON, not_estimable)
    if not privacy.is_group(patient[outcome.event == READMITTED]):
        statistics = dict.fromkeys(statistics, not_estimable)
    return resample({name: each for name, each in statistics.items() if name in only or not only}, patient)


def difference(first: Mapping[str, Draws], second: Mapping[str, Draws]) -> Difference:
    return Difference(*(first[name].minus(second[name]).estimate() for name in Difference._fields))


def check(outcome: Outcome, risk: Array, horizon: float, patient: Array) -> Check:
    at_horizon = status(outcome, horizon)
    estimates = [UNKNOWN] * len(CHECKED)
    if can_be_judged(at_horizon.case, patient):
        draws = resample({name: AT_HORIZON[name](at_horizon, risk) for name in CHECKED}, patient)
        estimates = [each.estimate() for each in draws.values()]
    return Check(privacy.publish([Count.of(patient)])[0], published_cases(at_horizon.case, patient), *estimates)


def calibration(outcome: Outcome, risk: Array, horizon: float, patient: Array) -> list[Point]:
    """Up to ten groups by risk, each with about 25 cases or more on average."""
    case, weight = status(outcome, horizon)
    cuts = np.linspace(0, 1, np.clip(case.sum() // CASES_A_POINT, 2, 10) + 1)[1:-1]
    groups = privacy.merged_groups(quantile_groups(risk, cuts), case, patient)
    if case.sum() < 2 * privacy.SMALLEST_GROUP or np.isnan(weight).any():
        return []

    def observed(rows: Array) -> Estimate:
        return estimate_of(mean_of(*status(outcome.take(rows), horizon)), patient[rows])

    return [Point(float(risk[rows].mean()), observed(rows)) for rows in groups]


def quantile_groups(risk: Array, cuts: Sequence[float] | Array) -> Array:
    """Each row's group, between these quantiles of risk. Equal risks stay together."""
    return np.searchsorted(np.quantile(risk, cuts), risk)


def _estimates(draws: Mapping[str, Draws]) -> Estimates:
    return {name: each.estimate() for name, each in draws.items()}


def _by_day(outcome: Outcome, risks: Mapping[float, Array], patient: Array) -> dict[float, Check]:
    """The check at each day that has enough readmissions. Their counts are published as running totals."""
    back, days = outcome.event == READMITTED, list(risks)
    first_day_counted = np.searchsorted(days, outcome.time)
    cases = privacy.publish_running([Count.of(patient[back & (first_day_counted == i)]) for i in range(len(days))])
    checks = {
        day: check(outcome, risks[day], day, patient)._replace(cases=n) for day, n in zip(days, cases, strict=True)
    }
    return {day: each for day, each in checks.items() if each.cases.number and not np.isnan(each.auroc.value)}
