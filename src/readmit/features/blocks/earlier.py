"""A patient's earlier time in hospital."""

import numpy as np
import polars as pl

from readmit.core.arrays import patient_day_key
from readmit.core.records import Records
from readmit.core.settings import FeatureSettings
from readmit.features.blocks.base import Columns, Discharges
from readmit.features.spec import Feature, FeatureSpec

DATES = ("admit", "discharge")
FEATURES = (
    Feature("admissions_last_year", "number", "Admissions in the past year", "earlier", DATES),
    Feature("hospital_days_last_year", "number", "Nights in hospital in the past year", "earlier", DATES, "nights"),
    Feature(
        "days_since_last_discharge",
        "number",
        "Days at home before this stay",
        "earlier",
        DATES,
        "days",
        blank_means="no earlier stay",
    ),
)


def features(records: Records, settings: FeatureSettings, so_far: FeatureSpec) -> list[Feature]:
    return list(FEATURES)


def compute(discharges: Discharges, spec: FeatureSpec, columns: Columns) -> list[pl.Series]:
    episodes = discharges.cohort.episodes
    table = earlier_admissions(episodes, spec.definitions.earlier_admission_days)
    return table.filter(episodes["_exclusion"].is_null()).get_columns()


def earlier_admissions(episodes: pl.DataFrame, days: int) -> pl.DataFrame:
    """For each episode, counts the episodes and nights in the `days` before it, and the days since the last one."""
    patient = episodes["patient_id"].rle_id().to_numpy()
    admit = patient_day_key(patient, episodes["admit"].to_physical().to_numpy())
    last_day = patient_day_key(patient, episodes["_last_day"].to_physical().to_numpy())
    this_episode = np.arange(len(admit))
    first_in_window = np.searchsorted(last_day, admit - days)

    nights_so_far = np.r_[0, np.cumsum(last_day - admit)]
    nights = nights_so_far[this_episode] - nights_so_far[first_in_window]
    nights_before_window = np.maximum(admit - days - admit[first_in_window], 0)

    is_same_patient = pl.col("patient_id") == pl.col("patient_id").shift()
    previous_last_day = pl.when(is_same_patient).then(pl.col("_last_day").shift())
    return episodes.select(
        admissions_last_year=pl.Series(this_episode - first_in_window),
        hospital_days_last_year=pl.Series(nights - nights_before_window),
        days_since_last_discharge=(pl.col("admit") - previous_last_day).dt.total_days(),
    )
