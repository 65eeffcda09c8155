"""The tables that a run or a validation writes for the analyst's own work: `metrics.csv` and `predictions.parquet`."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from readmit import metrics
from readmit.evaluation.comparisons import is_reversed
from readmit.training.dataset import Dataset
from readmit.training.folds import HeldOutPredictions, Tests

METRICS = pl.Schema({"model": pl.String, "fold": pl.Int64, "metric": pl.String, "value": pl.Float64})
MetricRow = tuple[str, int, str, float]


def metrics_table(data: Dataset, models: Tests, chosen: str) -> pl.DataFrame:
    """Each model's metrics in each fold, then those of the records' own scores in the chosen model's folds."""
    recorded = pl.DataFrame(list(_recorded_score_metrics(data, models[chosen])), METRICS, orient="row")
    table = pl.concat([metrics_by_fold(models), recorded.fill_nan(None)])
    if data.is_yes_no:  # Without times, only the metrics at the horizon mean anything.
        return table.filter(pl.col("metric").str.ends_with(f"_{data.study.run.horizon:g}"))
    return table


def metrics_by_fold(models: Tests) -> pl.DataFrame:
    rows = [
        (name, test.fold, metric, value)
        for name, tests in models.items()
        for test in tests
        for metric, value in test.metrics().items()
    ]
    return pl.DataFrame(rows, METRICS, orient="row").fill_nan(None)


def _recorded_score_metrics(data: Dataset, tests: Sequence[HeldOutPredictions]) -> Iterator[MetricRow]:
    """A score may be on any scale, so it gets only the measures of ranking."""
    horizon = data.study.run.horizon
    for name, scores in data.recorded_scores.items():
        if is_reversed(scores, data):
            scores = -scores
        for test in tests:
            rows = test.rows[~np.isnan(scores[test.rows])]
            if not len(rows):
                continue
            time, event = data.outcome.take(rows)
            model = f"compare:{name}"
            yield model, test.fold, "concordance", metrics.concordance(time, event, scores[rows])
            yield model, test.fold, f"auroc_{horizon:g}", metrics.auroc(time, event, scores[rows], horizon)
            yield model, test.fold, f"auprc_{horizon:g}", metrics.auprc(time, event, scores[rows], horizon)


def predictions_table(data: Dataset, models: Tests, baselines: Tests) -> pl.DataFrame:
    """A row for each model and discharge. The baselines, the compared scores and the subgroups are columns."""
    risk = f"risk_{data.study.run.horizon:g}"
    discharge = pl.col("discharge") if data.from_records else pl.lit(None, pl.Date).alias("discharge")
    who = data.table().select("patient_id", discharge, "time", "event")
    further = _with_free_names(_further_columns(data, baselines, risk), taken=["model", "fold", *who.columns, risk])
    return pl.concat(
        who[test.rows].select(
            pl.lit(name).alias("model"),
            pl.lit(test.fold, pl.Int64).alias("fold"),
            pl.all(),
            pl.Series(risk, test.risks[test.horizon], pl.Float64),
            *(column.gather(test.rows) for column in further),
        )
        for name, tests in models.items()
        for test in tests
    )


def _further_columns(data: Dataset, baselines: Tests, risk: str) -> list[pl.Series]:
    columns = [] if data.encounter_ids is None else [data.encounter_ids]
    for name, tests in baselines.items():
        risks = np.empty(len(data.X))
        for test in tests:
            risks[test.rows] = test.risks[test.horizon]
        columns.append(pl.Series(f"{risk}_{name.lower().replace(' ', '_')}", risks))
    if data.from_records:
        columns += [column for column in data.X.table if column.name == "lace"]
        columns += data.comparisons.get_columns()
    columns += [pl.Series(name, scores, nan_to_null=True) for name, scores in data.recorded_scores.items()]
    for group in data.groups:
        if not any(group.equals(column, check_names=True) for column in columns):
            columns.append(group)
    return columns


def _with_free_names(columns: list[pl.Series], taken: list[str]) -> list[pl.Series]:
    """A column of the user's whose name is taken gets the ending `_recorded`."""
    named: dict[str, pl.Series] = {}
    for column in columns:
        name = column.name
        while name in taken or name in named:
            name += "_recorded"
        named[name] = column.alias(name)
    return list(named.values())
