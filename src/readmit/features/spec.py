"""What each feature is. The audit, `ignore`, the reasons and the report read this, and never guess from a name."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import polars as pl

from readmit.codes.charlson import Charlson
from readmit.codes.lab.analytes import analyte_of
from readmit.codes.lab.units import Conversion, conversion, conversion_in_format_2

Kind = Literal["number", "flag", "category", "code", "date"]
Role = Literal["input", "comparison", "ignored", "identifying"]
PAPER_WEATHER = ("season", "max_temp", "min_temp", "temp_range")
ANY_DIAGNOSIS = "any diagnosis dated in the stay"


@dataclass(frozen=True)
class Feature:
    """One column of the cohort.

    Attributes:
        kind: A `code` is a category spelt "system:code". A `date` is held as days from the discharge.
        label: Its name for a reader.
        block: The module of `features.blocks` that computes it.
        sources: The columns, tables and other features that it derives from.
        role: Only an `input` reaches a model. A `comparison` is a score that the report sets beside the models.
        from_any_source: Whether it can still be computed when only some of its sources are left.
        blank_means: What a blank says, where it is not a missing value.
        table: For one of the user's own columns, the table that it was in.
    """

    name: str
    kind: Kind
    label: str
    block: str
    sources: tuple[str, ...]
    unit: str = ""
    role: Role = "input"
    from_any_source: bool = False
    blank_means: str = ""
    table: str | None = None

    @classmethod
    def of_column(cls, name: str, kind: Kind) -> "Feature":
        """Describes a column of a plain table, where only its name can say that it is about the weather."""
        block = "weather" if name in PAPER_WEATHER or name.startswith("weather_") else "own"
        return cls(name, kind, name.replace("_", " "), block, (name,), table="table")


@dataclass(frozen=True)
class BareRange:
    """A range of the values that have no unit, from `low` up to `high`, and the unit that they are in if known."""

    low: float | None
    high: float | None
    unit: str | None = None

    @property
    def holds(self) -> pl.Expr:
        """Whether a row's `value` is in the range."""
        return pl.col("value").is_between(self.low or -math.inf, self.high or math.inf, closed="left")


@dataclass(frozen=True)
class LabTest:
    """A common test or vital sign, in one unit. Values that cannot be converted to that are another test's.

    Attributes:
        name: The name of its first feature, the latest result.
        analyte: Its name in `codes.lab.analytes`, if it is there.
        other_codes: The other codes that the same analyte goes by in these records.
        bare_unit: The unit that a value without one is taken to be in, or None if there is no telling.
        is_alone: Whether no other test has its code.
        is_positive: Whether nearly all its values are above zero, so that a change is a ratio.
        words: Its common results that are no plain number.
        is_main: False for all but the most used test of an analyte.
        other_units: Labels that do not convert to `unit`, but that these records use for the same scale.
        false_units: The spellings of units that these records put on two scales, and that count as no unit.
        bare_ranges: These take the place of `bare_unit` where the values without a unit are on two scales.
        possible: The lowest and the highest value that is believed, in `unit`.
        has_format_2_units: Whether it converts only the spellings of units that models of format 2 knew.
    """

    name: str
    label: str
    system: str | None
    code: str
    unit: str | None = None
    analyte: str | None = None
    other_codes: tuple[str, ...] = ()
    bare_unit: str | None = None
    is_alone: bool = True
    has_numbers: bool = True
    is_positive: bool = True
    words: tuple[str, ...] = ()
    is_main: bool = True
    other_units: tuple[str, ...] = ()
    false_units: tuple[str, ...] = ()
    bare_ranges: tuple[BareRange, ...] = ()
    possible: tuple[float, float] | None = None
    has_format_2_units: bool = False

    @property
    def codes(self) -> tuple[str, ...]:
        return self.code, *self.other_codes

    @property
    def columns(self) -> list[str]:
        """The names of the features that it may have."""
        endings = ("days_ago", "mean", "lowest", "highest", "trend", "change", "result")
        return [self.name, *(f"{self.name}_{ending}" for ending in endings)]

    def conversion_from(self, unit: str | None) -> Conversion | None:
        """Returns the conversion from that unit to this test's, or None if such a value is not this test's."""
        if self.unit is None:  # Training named no unit. Where it had others, they are tests of their own.
            return Conversion() if unit is None or self.is_alone else None
        unit = unit or self.bare_unit
        if unit is None:
            return None
        convert = conversion_in_format_2 if self.has_format_2_units else conversion
        for own_unit in (self.unit, *self.other_units):
            if found := convert(unit, own_unit, analyte_of(self.analyte)):
                return found
        return None


@dataclass(frozen=True)
class Definitions:
    """The constants that features are computed with. A model keeps its own, whatever later releases default to."""

    charlson: Charlson = field(default_factory=lambda: Charlson(()))
    charlson_days: int = 730
    ed_visit_days: int = 183
    earlier_admission_days: int = 365
    diagnosis_characters: int = 3
    age_turns_on_birthday: bool = True
    weather_window: Literal["recent", "month"] = "recent"
    weather_by_site: bool = False
    weather_days: int = 30
    least_weather_days: int = 7
    # A day's entries go in this order of systems, with all others where the "" stands, and then by code.
    system_order: tuple[str, ...] = ("visit", "admission", "icd9", "icd10", "", "discharge")
    tests: tuple[LabTest, ...] = ()
    latest_result_days: int = 365
    earlier_level_days: tuple[int, int] = (7, 730)


@dataclass(frozen=True)
class Coding:
    """What the coders supply, days after a stay has ended. By default nothing comes late.

    Attributes:
        sign: What a stay has once it is coded: a value of the feature of this name, or `ANY_DIAGNOSIS`.
        features: The features that are blank until then.
        systems: The code systems whose entries in the stay are absent until then. So is every procedure.
        prompt_systems: The exceptions, whose procedures the uncoded stays in training already had.
    """

    sign: str | None = None
    features: tuple[str, ...] = ()
    systems: tuple[str, ...] = ()
    prompt_systems: tuple[str, ...] = ()


@dataclass(frozen=True)
class FeatureSpec:
    """Every feature, in the order of the cohort's columns.

    Attributes:
        timeline_sources: Which of `events`, `emergency`, `disposition` and `diagnosis` make the timeline.
        shared: Whether what is fitted to these features may be saved and passed on, and so keeps to the privacy rule.
            It is false only for a table that is handed straight to an estimator.
    """

    features: tuple[Feature, ...] = ()
    timeline_sources: tuple[str, ...] = ()
    definitions: Definitions = field(default_factory=Definitions)
    shared: bool = True
    coding: Coding = field(default_factory=Coding)

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", _with_distinct_labels(self.features))

    @classmethod
    def of_table(cls, table: pl.DataFrame) -> "FeatureSpec":
        """Describes a plain table, whose columns are the features."""
        features = (
            Feature.of_column(name, "category" if dtype == pl.String else "number")
            for name, dtype in table.schema.items()
        )
        return cls(tuple(features), shared=False)

    def __iter__(self) -> Iterator[Feature]:
        return iter(self.features)

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def __getitem__(self, name: str) -> Feature:
        return self._by_name[name]

    @property
    def inputs(self) -> list[Feature]:
        return [feature for feature in self.features if feature.role == "input"]

    def in_block(self, block: str) -> list[Feature]:
        return [feature for feature in self.features if feature.block == block]

    def label(self, name: str) -> str:
        return self[name].label if name in self else name.replace("_", " ")

    @cached_property
    def _by_name(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}


def _with_distinct_labels(features: Sequence[Feature]) -> tuple[Feature, ...]:
    """Where a test or a column of the user's own reads like another kind of feature, its label says what it is."""
    blocks: dict[str, set[str]] = {}
    for feature in features:
        blocks.setdefault(feature.label.casefold(), set()).add(feature.block)

    def distinct(feature: Feature) -> Feature:
        if len(blocks[feature.label.casefold()]) == 1 or feature.block not in ("measurements", "own"):
            return feature
        origin = "test results" if feature.block == "measurements" else f"column of {feature.table or 'your records'}"
        return replace(feature, label=f"{feature.label} ({origin})")

    return tuple(map(distinct, features))
