"""A patient's earlier time in hospital."""

import numpy as np
import polars as pl

from readmit.arrays import packed

YEAR = 365


def earlier_admissions(episodes: pl.DataFrame) -> pl.DataFrame:
    """For each episode, in order: episodes and nights in hospital in the year before it, and days since the last."""
    patient = episodes["patient_id"].rle_id().to_numpy()
    admit, last = (packed(patient, episodes[name].to_physical().to_numpy()) for name in ("admit", "_last"))
    this = np.arange(len(admit))
    first = np.searchsorted(last, admit - YEAR)
    nights = np.r_[0, np.cumsum(last - admit)]
    before_the_year = np.maximum(admit - YEAR - admit[first], 0)
    gap = (pl.col("admit") - pl.col("_last").shift().over("patient_id")).dt.total_days()
    return episodes.select(
        admissions_last_year=pl.Series(this - first),
        hospital_days_last_year=pl.Series(nights[this] - nights[first] - before_the_year),
        days_since_last_discharge=gap,
    )
