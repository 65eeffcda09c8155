"""The episode's and the patient's own columns. `person` is each index's row of the patients table."""

from collections.abc import Iterable

import polars as pl

from readmit.cohort import BOOKKEEPING
from readmit.records import ADMISSIONS, PATIENTS, key

DAYS_FROM_DISCHARGE = pl.Int32  # No other column of theirs has this type, so the audit can tell a date from a number.


def standard_features(indexes: pl.DataFrame, person: pl.DataFrame) -> pl.DataFrame:
    age = (indexes["discharge"] - person["birth_date"]).dt.total_days().clip(0) / 365.25
    icd = pl.col("diagnosis_system").is_in(["icd9", "icd10"])
    diagnosis = pl.when(icd).then(pl.format("{}:{}", "diagnosis_system", pl.col("diagnosis").str.head(3)))
    return indexes.select(
        pl.coalesce(age.round(2), "age").alias("age"),
        pl.coalesce(person["sex"], "sex").alias("sex"),
        (pl.col("discharge") - pl.col("admit")).dt.total_days().alias("length_of_stay"),
        pl.col("emergency", "planned").cast(pl.Int64),
        "disposition",
        diagnosis.otherwise("diagnosis").alias("diagnosis"),
        "site",
    )


def own_features(indexes: pl.DataFrame, person: pl.DataFrame, ours: Iterable[str]) -> list[pl.Series]:
    """The user's other columns. A date becomes days from the discharge; a name that is taken gets `_recorded`."""
    own = [column for column in indexes if column.name not in ADMISSIONS and column.name not in BOOKKEEPING]
    own += [column for column in person if column.name not in PATIENTS]
    taken = {key(name) for name in (*ours, "admit", "discharge", "time", "event")}
    features = []
    for column in own:
        name = column.name
        while key(name) in taken:
            name += "_recorded"
        taken.add(key(name))
        if column.dtype.is_temporal():
            column = (column.dt.date() - indexes["discharge"]).dt.total_days().cast(DAYS_FROM_DISCHARGE)
        features.append(column.alias(name))
    return features
