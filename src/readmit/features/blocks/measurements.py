"""What each common test shows at the discharge: its latest result, its course in the stay, and its change."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from readmit.core.arrays import Array, ratio
from readmit.core.records import Records
from readmit.core.settings import FeatureSettings
from readmit.features.blocks.base import Columns, Discharges
from readmit.features.results import Summaries, summarise, words_of
from readmit.features.spec import Feature, FeatureSpec, Kind, LabTest

BLOCK, NOT_MEASURED, A_NUMBER = "measurements", "not measured", "a number"
OF_THE_STAY = {
    "mean": "mean in the stay",
    "lowest": "lowest in the stay",
    "highest": "highest in the stay",
    "trend": "daily trend in the stay",
    "change": "against the earlier level",
}


def features(records: Records, settings: FeatureSettings, earlier: FeatureSpec) -> list[Feature]:
    return [feature for test in earlier.definitions.tests for feature in _features_of(test)]


def _features_of(test: LabTest) -> Iterator[Feature]:
    """All derive from the latest result, so that ignoring that one ignores the test."""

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
    summaries, computed = summarise(discharges.results, spec.definitions), []
    words = pl.Series([*(word or A_NUMBER for word in words_of(discharges.results)), None])
    for number, test in enumerate(spec.definitions.tests):
        its = Summaries(*(each[:, number] for each in summaries))
        change = np.where(np.isnan(its.mean), np.nan, change_between(its.earlier, its.latest, test))
        numbers = {f"{test.name}_{ending}": getattr(its, ending, change) for ending in OF_THE_STAY}
        numbers[f"{test.name}_days_ago"] = its.days_ago if test.has_numbers else its.result_days_ago
        result = words.gather(its.code)
        computed += [pl.Series(name, values, pl.Float32, nan_to_null=True) for name, values in numbers.items()]
        computed.append(result.alias(f"{test.name}_result"))
        computed.append(pl.Series(test.name, its.latest if test.has_numbers else result, nan_to_null=True))
    return computed


def change_between(before: Array, after: Array, test: LabTest) -> Array:
    """A ratio for a test that is always positive, and otherwise a difference."""
    return ratio(after, before) if test.is_positive else after - before
