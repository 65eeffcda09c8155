"""The model against what a hospital could use without it: a simple score, a vendor's, or an earlier model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit import metrics
from readmit.core import privacy
from readmit.core.arrays import Array, Outcome
from readmit.core.privacy import Count, Published
from readmit.evaluation.evidence import Tests, can_be_judged, pooled_risks, published_cases
from readmit.metrics.accuracy import mean_of, top_share
from readmit.metrics.discrimination import auroc_of
from readmit.metrics.intervals import UNKNOWN, Estimate, mean_over, resample
from readmit.metrics.population import Statistic, status
from readmit.training.dataset import Dataset
from readmit.training.folds import HeldOutPredictions


class Side(NamedTuple):
    """`found` is the share of the readmissions that are among those called."""

    auroc: Estimate = UNKNOWN
    found: Estimate = UNKNOWN


class Comparison(NamedTuple):
    """On the rows that have the other score. `gain` is the paired difference in AUROC.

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
        """In whole points, as a page shows them."""
        return round(self.ours.found.value, 2) - round(self.theirs.found.value, 2)


def comparisons(data: Dataset, tests: Sequence[HeldOutPredictions], baselines: Tests, share: float) -> list[Comparison]:
    """The records' own scores come first. `share` is that of the rows that get a call."""
    horizon, compared = data.study.run.horizon, []
    for name, scores in data.recorded_scores.items():
        is_reversed = _is_reversed(scores, data.outcome, horizon)
        comparison = _compare(name, -scores if is_reversed else scores, data, tests, share)
        compared.append(comparison._replace(is_recorded=True, is_reversed=is_reversed))
    for name, theirs in baselines.items():
        compared.append(_compare(name, pooled_risks(theirs)[horizon], data, tests, share))
    return compared


def recorded_score_metrics(data: Dataset, tests: Sequence[HeldOutPredictions]) -> pl.DataFrame:
    """Lines for metrics.csv, by the folds of these tests. Only measures of ranking suit a score on any scale."""
    horizon, lines = data.study.run.horizon, []
    for name, scores in data.recorded_scores.items():
        scores = -scores if _is_reversed(scores, data.outcome, horizon) else scores
        for test in tests:
            if len(rows := test.rows[~np.isnan(scores[test.rows])]):
                scored = (*data.outcome.take(rows), scores[rows])
                measures = {
                    "concordance": metrics.concordance(*scored),
                    f"auroc_{horizon:g}": metrics.auroc(*scored, horizon),
                    f"auprc_{horizon:g}": metrics.auprc(*scored, horizon),
                }
                lines += [(f"compare:{name}", test.fold, *measure) for measure in measures.items()]
    schema = {"model": pl.String, "fold": pl.Int64, "metric": pl.String, "value": pl.Float64}
    return pl.DataFrame(lines, schema, orient="row").fill_nan(None)


def _is_reversed(scores: Array, outcome: Outcome, horizon: float) -> bool:
    has_score = ~np.isnan(scores)
    return bool(has_score.any()) and metrics.auroc(*outcome.take(has_score), scores[has_score], horizon) < 0.5


def _compare(name: str, scores: Array, data: Dataset, tests: Sequence[HeldOutPredictions], share: float) -> Comparison:
    """AUROCs are means over the folds, as they are wherever the report gives the model's."""
    horizon, has_score = data.study.run.horizon, ~np.isnan(scores)
    patient = data.X.patient[has_score]
    rows = privacy.publish([Count.of(patient), Count.of(data.X.patient[~has_score])])[0]
    if not has_score.any():
        return Comparison(name, rows)
    case, weight = status(data.outcome.take(has_score), horizon)
    if not can_be_judged(case, patient):
        return Comparison(name, rows)

    both = {"ours": pooled_risks(tests)[horizon], "theirs": scores}
    folds = [each for test in tests if len(each := test.rows[has_score[test.rows]])]
    called = {whose: top_share(each[has_score], share) for whose, each in both.items()}
    found_counts = [(each * case).sum() for each in called.values()]
    can_give_found = all(can_be_judged(each[case] > 0, patient[case]) for each in called.values()) and (
        min(found_counts) >= privacy.SMALLEST_GROUP
    )
    statistics: dict[tuple[str, str], Statistic] = {}
    for whose, each in both.items():
        by_fold = [(fold, auroc_of(status(data.outcome.take(fold), horizon), each[fold])) for fold in folds]
        statistics[whose, "auroc"] = mean_over(by_fold)
        statistics[whose, "found"] = mean_over([(has_score, mean_of(called[whose], case * weight))])
    draws = resample(statistics, data.X.patient)
    ours, theirs = (
        Side(draws[whose, "auroc"].estimate(), draws[whose, "found"].estimate() if can_give_found else UNKNOWN)
        for whose in both
    )
    gain = draws["ours", "auroc"].minus(draws["theirs", "auroc"]).estimate()
    return Comparison(name, rows, _published_cases(has_score, data), ours, theirs, gain)


def _published_cases(has_score: Array, data: Dataset) -> Published:
    """The cases without a score could be had by subtraction."""
    case, patient = status(data.outcome, data.study.run.horizon).case, data.X.patient
    if has_score.all():
        return published_cases(case, patient)
    return privacy.publish([Count.of(patient[case & has_score])], rounded=True)[0]
