"""Rows for the analyst's own work: each forecast, beside what happened and all that the report sets it against."""

import numpy as np
import polars as pl

from readmit.training.dataset import Dataset
from readmit.training.folds import Tests


def predictions_table(data: Dataset, models: Tests, baselines: Tests) -> pl.DataFrame:
    """A row for each model and discharge. The baselines, the compared scores and the subgroups are columns."""
    risk = f"risk_{data.study.run.horizon:g}"
    cohort = data.table()
    if not data.from_records:
        cohort = cohort.with_columns(discharge=pl.lit(None, pl.Date))
    who = cohort.select("patient_id", "discharge", "time", "event")
    beside = _beside(data, baselines, risk, taken=["model", "fold", *who.columns, risk])
    return pl.concat(
        who[test.rows].select(
            pl.lit(name).alias("model"),
            pl.lit(test.fold, pl.Int64).alias("fold"),
            pl.all(),
            pl.Series(risk, test.risks[test.horizon], pl.Float64),
            *(column.gather(test.rows) for column in beside),
        )
        for name, folds in models.items()
        for test in folds
    )


def _beside(data: Dataset, baselines: Tests, risk: str, taken: list[str]) -> list[pl.Series]:
    """A column of the user's whose name is taken gets `_recorded`."""
    columns = [] if data.encounter_ids is None else [data.encounter_ids]
    for name, tests in baselines.items():
        risks = np.empty(len(data.X))
        for test in tests:
            risks[test.rows] = test.risks[test.horizon]
        columns.append(pl.Series(f"{risk}_{name.lower().replace(' ', '_')}", risks))
    if data.from_records:
        columns += data.X.table.select("^lace$").get_columns() + data.comparisons.get_columns()
    columns += [pl.Series(name, scores, nan_to_null=True) for name, scores in data.recorded_scores.items()]
    columns += [column for column in data.groups if not any(column.equals(each, check_names=True) for each in columns)]

    named: dict[str, pl.Series] = {}
    for column in columns:
        name = column.name
        while name in taken or name in named:
            name += "_recorded"
        named[name] = column.alias(name)
    return list(named.values())
