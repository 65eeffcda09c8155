"""The model against what a hospital could use without it.

That is a simple score, a vendor's or an earlier model and, for the daily list, the list as it stood at discharge.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from readmit import metrics
from readmit.core import privacy
from readmit.core.arrays import Array
from readmit.core.privacy import Count, Published
from readmit.evaluation.evidence import can_be_judged, pooled_risks, published_cases
from readmit.metrics.accuracy import mean_of, top_share
from readmit.metrics.calibration import observed_expected_of
from readmit.metrics.discrimination import auroc_of
from readmit.metrics.intervals import UNKNOWN, Estimate, mean_over, resample
from readmit.metrics.population import Statistic, status
from readmit.training.daily import DailyPredictions
from readmit.training.dataset import Dataset
from readmit.training.folds import HeldOutPredictions, Tests


class Side(NamedTuple):
    """`found` is the share of the readmissions that are among those called."""

    auroc: Estimate = UNKNOWN
    found: Estimate = UNKNOWN


class Comparison(NamedTuple):
    """The model against another score, on the rows that have that score. `gain` is the paired difference in AUROC.

    Attributes:
        is_recorded: Whether the score is a column of the records, and not one of readmit's baselines.
        is_reversed: Whether its low values mark the high risks, and so were taken that way.
    """

    name: str
    rows: Published
    cases: Published = Published(None)
    ours: Side = Side()
    theirs: Side = Side()
    gain: Estimate = UNKNOWN
    is_recorded: bool = False
    is_reversed: bool = False

    @property
    def found_more(self) -> float:
        """How much more of the readmissions our calls find, in whole percentage points, as a page shows them."""
        return round(self.ours.found.value, 2) - round(self.theirs.found.value, 2)


def comparisons(data: Dataset, tests: Sequence[HeldOutPredictions], baselines: Tests, share: float) -> list[Comparison]:
    """The records' own scores come first. `share` is that of the rows that get a call."""
    compared = []
    for name, scores in data.recorded_scores.items():
        low_is_high_risk = is_reversed(scores, data)
        comparison = _compare(name, -scores if low_is_high_risk else scores, data, tests, share)
        compared.append(comparison._replace(is_recorded=True, is_reversed=low_is_high_risk))
    for name, theirs in baselines.items():
        compared.append(_compare(name, pooled_risks(theirs)[data.study.run.horizon], data, tests, share))
    return compared


def is_reversed(scores: Array, data: Dataset) -> bool:
    """Whether a score's low values mark the high risks."""
    has_score = ~np.isnan(scores)
    if not has_score.any():
        return False
    return metrics.auroc(*data.outcome.take(has_score), scores[has_score], data.study.run.horizon) < 0.5


def _compare(name: str, scores: Array, data: Dataset, tests: Sequence[HeldOutPredictions], share: float) -> Comparison:
    """AUROCs are means over the folds, as they are wherever the report gives the model's."""
    horizon = data.study.run.horizon
    has_score = ~np.isnan(scores)
    patient = data.X.patient[has_score]
    rows = privacy.publish([Count.of(patient), Count.of(data.X.patient[~has_score])])[0]
    if not has_score.any():
        return Comparison(name, rows)
    case, weight = status(data.outcome.take(has_score), horizon)
    if not can_be_judged(case, patient):
        return Comparison(name, rows)

    folds = [test.rows[has_score[test.rows]] for test in tests if has_score[test.rows].any()]
    statistics: dict[tuple[str, str], Statistic] = {}
    can_give_found = True
    for whose, risk in {"ours": pooled_risks(tests)[horizon], "theirs": scores}.items():
        by_fold = [(fold, auroc_of(status(data.outcome.take(fold), horizon), risk[fold])) for fold in folds]
        called = top_share(risk[has_score], share)
        statistics[whose, "auroc"] = mean_over(by_fold)
        statistics[whose, "found"] = mean_over([(has_score, mean_of(called, case * weight))])
        finds_a_group = (called * case).sum() >= privacy.SMALLEST_GROUP
        can_give_found &= bool(finds_a_group) and can_be_judged(called[case] > 0, patient[case])
    draws = resample(statistics, data.X.patient)

    def side(whose: str) -> Side:
        return Side(draws[whose, "auroc"].estimate(), draws[whose, "found"].estimate() if can_give_found else UNKNOWN)

    gain = draws["ours", "auroc"].minus(draws["theirs", "auroc"]).estimate()
    return Comparison(name, rows, _published_cases(has_score, data), side("ours"), side("theirs"), gain)


def _published_cases(has_score: Array, data: Dataset) -> Published:
    """The number of cases with a score. It is rounded if some have none, as those could be had by subtraction."""
    case, patient = data.outcome.cases(data.study.run.horizon), data.X.patient
    if has_score.all():
        return published_cases(case, patient)
    return privacy.publish([Count.of(patient[case & has_score])], rounded=True)[0]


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
    """The figures for each judged day that has enough readmissions."""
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
        privacy.publish([Count.of(patient)], rounded=True)[0],  # Two days' exact counts may differ by a few patients.
        draws["ratio"].estimate(),
        draws["auroc"].estimate(),
        draws["frozen auroc"].estimate(),
        draws["auroc"].minus(draws["frozen auroc"]).estimate(),
        *found,
    )
