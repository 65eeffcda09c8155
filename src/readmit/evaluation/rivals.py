"""The model against a score that the records already hold, such as a vendor's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit import metrics
from readmit.core import privacy
from readmit.core.arrays import Array, Outcome
from readmit.core.privacy import Count, Published
from readmit.evaluation.evidence import can_be_judged, published_cases
from readmit.metrics.accuracy import mean_of
from readmit.metrics.decision import top_share
from readmit.metrics.discrimination import auroc_of
from readmit.metrics.intervals import UNKNOWN, Estimate, resample
from readmit.metrics.population import status
from readmit.training.dataset import Dataset
from readmit.training.trials import HeldOutPredictions

CALLED_SHARE = 0.1


class Rival(NamedTuple):
    """On the rows that have the score. `found` is the share of their readmissions in the top tenth.

    Attributes:
        is_reversed: Whether its low values mark the high risks, and so were taken that way.
    """

    name: str
    rows: Published
    cases: Published
    is_reversed: bool = False
    auroc: Estimate = UNKNOWN
    ours: Estimate = UNKNOWN
    gain: Estimate = UNKNOWN
    found: Estimate = UNKNOWN
    ours_found: Estimate = UNKNOWN


def rivals(data: Dataset, risk: Array) -> list[Rival]:
    return [_compared(name, scores, data, risk) for name, scores in data.rivals.items()]


def rival_metrics(data: Dataset, tests: Sequence[HeldOutPredictions]) -> pl.DataFrame:
    """Lines for metrics.csv, by the folds of these tests. Only measures of ranking suit a score on any scale."""
    horizon, lines = data.study.run.horizon, []
    for name, scores in data.rivals.items():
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


def _compared(name: str, scores: Array, data: Dataset, risk: Array) -> Rival:
    horizon, has_score = data.study.run.horizon, ~np.isnan(scores)
    outcome, patient = data.outcome.take(has_score), data.X.patient[has_score]
    rows = privacy.publish([Count.of(patient), Count.of(data.X.patient[~has_score])])[0]
    if not has_score.any() or not can_be_judged((at_horizon := status(outcome, horizon)).case, patient):
        return Rival(name, rows, Published(None))
    case, weight = at_horizon
    is_reversed = _is_reversed(scores, data.outcome, horizon)
    both = {"theirs": -scores[has_score] if is_reversed else scores[has_score], "ours": risk[has_score]}
    called = {whose: top_share(each, CALLED_SHARE) for whose, each in both.items()}
    aurocs = resample({whose: auroc_of(at_horizon, each) for whose, each in both.items()}, patient)
    rival = Rival(name, rows, published_cases(case, patient), is_reversed, aurocs["theirs"].estimate())
    rival = rival._replace(ours=aurocs["ours"].estimate(), gain=aurocs["ours"].minus(aurocs["theirs"]).estimate())
    if not all(can_be_judged(each[case] > 0, patient[case]) for each in called.values()):
        return rival
    found = resample({whose: mean_of(each, case * weight) for whose, each in called.items()}, patient)
    return rival._replace(found=found["theirs"].estimate(), ours_found=found["ours"].estimate())
