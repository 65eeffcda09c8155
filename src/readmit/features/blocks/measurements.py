"""What each common test shows at the discharge: its latest result, its course in the stay, and its change."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from readmit.core.arrays import ratio
from readmit.core.records import Records
from readmit.core.settings import FeatureSettings
from readmit.features.blocks.base import Columns, Discharges
from readmit.features.lab_tests.results import Summaries, summarise, words_of
from readmit.features.spec import Feature, FeatureSpec, Kind, LabTest

BLOCK = "measurements"
NOT_MEASURED = "not measured"
OF_THE_STAY = {
    "mean": "mean in the stay",
    "lowest": "lowest in the stay",
    "highest": "highest in the stay",
    "trend": "daily trend in the stay",
    "change": "against the earlier level",
}


def features(records: Records, settings: FeatureSettings, so_far: FeatureSpec) -> list[Feature]:
    return [feature for test in so_far.definitions.tests for feature in _features_of(test)]


def _features_of(test: LabTest) -> Iterator[Feature]:
    """Every feature of a test derives from its latest result, so that ignoring that one ignores the test."""

    def derived(ending: str, words: str, kind: Kind = "number") -> Feature:
        name, label = f"{test.name}_{ending}", f"{test.label}, {words}"
        return Feature(name, kind, label, BLOCK, (test.name,), blank_means=NOT_MEASURED)

    kind: Kind = "number" if test.has_numbers else "category"
    yield Feature(test.name, kind, test.label, BLOCK, (BLOCK,), test.unit or "", blank_means=NOT_MEASURED)
    yield derived("days_ago", "days since the last result")
    if test.has_numbers:
        yield from (derived(ending, words) for ending, words in OF_THE_STAY.items())
    if test.has_numbers and test.words:
        yield derived("result", "kind of result", "category")


def compute(discharges: Discharges, spec: FeatureSpec, columns: Columns) -> list[pl.Series]:
    if discharges.results is None:
        return []
    summaries = summarise(discharges.results, spec.definitions)
    # A row without any result has the code -1, which picks the blank at the end.
    word_of_code = pl.Series([*(word or "a number" for word in words_of(discharges.results)), None])
    computed = []
    for number, test in enumerate(spec.definitions.tests):
        computed += _columns_of(test, summaries.of_test(number), word_of_code)
    return computed


def _columns_of(test: LabTest, summary: Summaries, word_of_code: pl.Series) -> list[pl.Series]:
    change = ratio(summary.latest, summary.earlier) if test.is_positive else summary.latest - summary.earlier
    was_measured_in_stay = ~np.isnan(summary.mean)
    numbers = {
        "days_ago": summary.days_ago if test.has_numbers else summary.result_days_ago,
        "mean": summary.mean,
        "lowest": summary.lowest,
        "highest": summary.highest,
        "trend": summary.trend,
        "change": np.where(was_measured_in_stay, change, np.nan),
    }
    word = word_of_code.gather(summary.code)
    return [
        pl.Series(test.name, summary.latest if test.has_numbers else word, nan_to_null=True),
        *(pl.Series(f"{test.name}_{name}", values, pl.Float32, nan_to_null=True) for name, values in numbers.items()),
        word.alias(f"{test.name}_result"),
    ]
