"""Ids and row numbers. They say nothing of a patient, but can stand in for the calendar or for a name."""

import re

import numpy as np
import polars as pl

from readmit.arrays import Array

ID_WORDS = {"id", "mrn", "csn", "sno", "rowid", "rownum", "rownames", "uuid", "guid", "ssn"}
NUMBER_WORDS = {"no", "nr", "num", "nbr", "number", "key", "index", "idx", "row", "seq", "#"}


def named_as_id(name: str) -> bool:
    return not ID_WORDS.isdisjoint(_words(name)[-1:])


def is_identifier(column: pl.Series, patient: Array) -> bool:
    """Whether a column labels rows or patients: by its name if its values are many, or else by its values alone."""
    # A patient's second id is distinct from patient to patient, not from row to row.
    values = pl.DataFrame({"value": column, "patient": patient}).drop_nulls().unique()["value"]
    count, distinct = values.len(), values.n_unique()
    if named_as_id(column.name) and (distinct > 100 or distinct > count / 4):
        return True
    if count < 20 or distinct < 0.9 * count:
        return False
    if not values.dtype.is_numeric():
        return True
    numbers = values.cast(float).to_numpy()
    if (numbers != np.round(numbers)).any():
        return False
    if column.name.lower().startswith("unnamed") or not NUMBER_WORDS.isdisjoint(_words(column.name)):
        return True
    # Measurements drawn from so narrow a range would often coincide. Long numbers of one width are codes.
    low, high = np.quantile(numbers, [0.05, 0.95])
    expected_repeats = (0.9 * count) ** 2 / (2 * (high - low + 1))
    one_width = numbers.min() >= 1e6 and len(f"{numbers.min():.0f}") == len(f"{numbers.max():.0f}")
    return bool(one_width or (expected_repeats >= 7 and count - distinct <= expected_repeats / 10))


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
