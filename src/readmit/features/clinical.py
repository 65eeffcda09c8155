"""The episode's and the patient's own columns."""

import polars as pl

from readmit.cohort import BOOKKEEPING
from readmit.records import ADMISSIONS, PATIENTS, key

RESERVED = ("time", "event", "length_of_stay")


def clinical_features(indexes: pl.DataFrame, patients: pl.DataFrame, computed: pl.DataFrame) -> pl.DataFrame:
    """The standard features, the `computed` ones, then the user's own.

    An own column whose name is taken gets the suffix `_recorded`. An own date becomes days from the discharge.
    """
    person = indexes.select("patient_id").join(patients, on="patient_id", how="left", maintain_order="left")
    discharge = indexes["discharge"]
    born = (discharge - person["birth_date"]).dt.total_days().clip(0) / 365.25
    icd = pl.col("diagnosis_system").is_in(["icd9", "icd10"])
    diagnosis = pl.when(icd).then(pl.format("{}:{}", "diagnosis_system", pl.col("diagnosis").str.head(3)))
    table = indexes.select(
        pl.coalesce(born.round(2), "age").alias("age"),
        pl.coalesce(person["sex"], "sex").alias("sex"),
        (pl.col("discharge") - pl.col("admit")).dt.total_days().alias("length_of_stay"),
        pl.col("emergency", "planned").cast(pl.Int64),
        "disposition",
        diagnosis.otherwise("diagnosis").alias("diagnosis"),
        "site",
    ).hstack(computed)

    own = [column for column in indexes if column.name not in ADMISSIONS and column.name not in BOOKKEEPING]
    own += [column for column in person if column.name not in PATIENTS]
    taken = {key(name) for name in (*RESERVED, *table.columns, "admit", "discharge")}
    for column in own:
        name = column.name
        while key(name) in taken:
            name += "_recorded"
        taken.add(key(name))
        if column.dtype.is_temporal():
            column = (column.dt.date() - discharge).dt.total_days()
        table = table.with_columns(column.alias(name))
    return table
