"""The results of the common tests as a timeline of their own, and what they show as of a day."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.core.arrays import Array, patient_day_key
from readmit.core.records import MEASUREMENTS
from readmit.features import kernels
from readmit.features.lab_tests import versions_with_tests
from readmit.features.lab_tests.corrections import KNOWN_ON
from readmit.features.spec import Definitions, LabTest
from readmit.features.timeline import Timeline, numbered

OTHER_WORDS = "other text"
"""This stands for every word that is too rare to be named."""
WITHDRAWAL = "WITHDRAWAL"
"""The word of an entry that takes back the one before it. Results' own words are in lower case."""


class Summaries(NamedTuple):
    """What each test shows as of each row's day. Each array is shaped (rows, tests), with NaN for nothing.

    Attributes:
        latest, days_ago: The last number and its age. Of several at the same last time, their mean.
        mean, lowest, highest, trend: Of the stay's numbers. The trend is a fitted line's rise in a day.
        earlier: The patient's own level before the stay.
        numbers, results: How many numbers, and results of any kind, there are from the admission on.
        result_days_ago, code: The age of the last result of any kind, and its code or -1.
    """

    latest: Array
    days_ago: Array
    mean: Array
    lowest: Array
    highest: Array
    trend: Array
    earlier: Array
    numbers: Array
    results: Array
    result_days_ago: Array
    code: Array

    def of_test(self, number: int) -> "Summaries":
        return Summaries._make(field[:, number] for field in self)


def build_results(measurements: pl.LazyFrame | None, indexes: pl.DataFrame, tests: Sequence[LabTest]) -> Timeline:
    """Builds the timeline of these tests' results.

    A code is named by its test's number and its word, as in "3:positive", or "3:" for a plain number.
    """
    rows = MEASUREMENTS.to_frame()
    if measurements is not None:
        rows = measurements.filter(pl.col("code").is_in([code for test in tests for code in test.codes])).collect()
    patient_number = numbered(pl.col("patient_id"), indexes["patient_id"].unique(maintain_order=True))
    rows = versions_with_tests(rows.with_columns(patient_id=patient_number).drop_nulls("patient_id"), tests)
    names = []
    for number, test in enumerate(tests):
        names += [f"{number}:{word}" for word in ("", *test.words, OTHER_WORDS, WITHDRAWAL)]
    rows = rows.with_columns(code=_code_numbers(rows, names)).sort("patient_id", "date", "minute", "code", "value")
    rows = _with_withdrawal_entries(rows.with_columns(known=KNOWN_ON), names)

    day = rows["date"].to_physical().to_numpy()
    key = patient_day_key(rows["patient_id"].to_numpy(), day)
    patient = indexes["patient_id"].rle_id().to_numpy().astype(np.int64)
    before_any_day = np.full(len(patient), -(2**22))
    return Timeline.of(
        names,
        ("",),
        from_events=False,
        code=rows["code"].to_numpy(writable=True),
        day=day.copy(),
        known=rows["known"].to_physical().to_numpy(writable=True),
        minute=rows["minute"].to_numpy(writable=True),
        value=rows["value"].fill_null(np.nan).to_numpy(writable=True),
        start=np.searchsorted(key, patient_day_key(patient, before_any_day)),
        end=np.searchsorted(key, patient_day_key(patient + 1, before_any_day)),
        admit=indexes["admit"].to_physical().to_numpy(writable=True),
        discharge=indexes["discharge"].to_physical().to_numpy(writable=True),
    )


def summarise(results: Timeline, definitions: Definitions) -> Summaries:
    windows = (definitions.latest_result_days, *definitions.earlier_level_days)
    withdraws = np.array([is_withdrawal(name) for name in results.names])
    numbers, code = kernels.summaries(results.windows, tests_of(results), withdraws, len(definitions.tests), windows)
    return Summaries._make([*numbers, code])


def _with_withdrawal_entries(rows: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """As in a ledger, a result that was taken back is followed by an entry that says so, known from that day on."""
    if not rows["withdrawn"].count():
        return rows
    rows = rows.filter((pl.col("withdrawn") > pl.col("known")).fill_null(True)).with_row_index("place")
    codes = pl.Series([code for code, name in enumerate(names) if is_withdrawal(name)], dtype=pl.Int32)
    withdrawn = rows.drop_nulls("withdrawn")
    entries = withdrawn.with_columns(known="withdrawn", code=codes.gather(withdrawn["test"]))
    return pl.concat([rows, entries]).sort("place", maintain_order=True)


def _code_numbers(rows: pl.DataFrame, names: list[str]) -> pl.Series:
    """Returns the position among `names` of each row's test and word."""
    number = {name: i for i, name in enumerate(names)}
    kinds = rows.select("test", "word").unique()
    codes = [number.get(f"{test}:{word or ''}", number[f"{test}:{OTHER_WORDS}"]) for test, word in kinds.rows()]
    kinds = kinds.with_columns(code=pl.Series(codes, dtype=pl.Int32))
    return rows.select("test", "word").join(kinds, on=["test", "word"], nulls_equal=True, maintain_order="left")["code"]


def tests_of(results: Timeline) -> Array:
    """Returns the number of each code's test."""
    return np.array([int(name.partition(":")[0]) for name in results.names], np.int32)


def words_of(results: Timeline) -> list[str]:
    """Returns each code's word, which is empty for a plain number."""
    return [name.partition(":")[2] for name in results.names]


def is_withdrawal(name: str) -> bool:
    return name.endswith(f":{WITHDRAWAL}")
