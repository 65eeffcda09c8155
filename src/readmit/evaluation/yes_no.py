"""What can be measured of an outcome that has no time."""

import polars as pl

from readmit.training.dataset import Dataset


def meaningful(metrics: pl.DataFrame, data: Dataset) -> pl.DataFrame:
    """The lines of metrics.csv that suit this data. For a yes/no outcome, they are those at the horizon."""
    at_the_horizon = pl.col("metric").str.ends_with(f"_{data.study.run.horizon:g}")
    return metrics.filter(at_the_horizon) if data.is_yes_no else metrics
