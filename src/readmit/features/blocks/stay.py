"""Who the patient is, and what kind of stay this was."""

from dataclasses import replace

import polars as pl

from readmit.codes.charlson import ICD
from readmit.core.records import Records
from readmit.core.settings import FeatureSettings
from readmit.features.blocks.base import Columns, Discharges
from readmit.features.spec import Definitions, Feature, FeatureSpec

FEATURES = (
    Feature("age", "number", "Age", "stay", ("birth_date", "age"), unit="years", from_any_source=True),
    Feature("sex", "category", "Sex", "stay", ("sex",)),
    Feature("length_of_stay", "number", "Nights in hospital", "stay", ("admit", "discharge"), unit="nights"),
    Feature("emergency", "flag", "Emergency admission", "stay", ("emergency", "events"), from_any_source=True),
    Feature("planned", "flag", "Planned admission", "stay", ("planned",)),
    Feature("disposition", "category", "Discharged to", "stay", ("disposition",)),
    Feature("diagnosis", "code", "Main diagnosis", "stay", ("diagnosis",), blank_means="not coded yet"),
    Feature("site", "category", "Site", "stay", ("site",)),
)


def features(records: Records, settings: FeatureSettings, so_far: FeatureSpec) -> list[Feature]:
    """Each feature keeps the sources that the records have, and is left out if they have none."""
    present = {column.name for column in records.schema.columns("admissions", "patients") if column.role == "standard"}
    if shows_ed_visits(records, settings):
        present.add("events")
    allowed = []
    for feature in FEATURES:
        sources = tuple(name for name in feature.sources if name in present)
        if sources:
            allowed.append(replace(feature, sources=sources))
    return allowed


def shows_ed_visits(records: Records, settings: FeatureSettings) -> bool:
    """Whether the records hold ED visits. Training decides, so that a patient scored alone has 0 and not a blank."""
    if settings.ed_visits is not None or records.events is None:
        return bool(settings.ed_visits)
    return not records.events.filter(system="visit", code="ED").head(1).collect().is_empty()


def compute(discharges: Discharges, spec: FeatureSpec, columns: Columns) -> list[pl.Series]:
    indexes, people = discharges.cohort.indexes, discharges.people
    expressions = {
        "age": _age(people, spec),
        "sex": pl.coalesce(people["sex"], "sex"),
        "length_of_stay": (pl.col("discharge") - pl.col("admit")).dt.total_days(),
        "emergency": _emergency(discharges, spec),
        "planned": pl.col("planned").cast(pl.Int64),
        "disposition": pl.col("disposition"),
        "diagnosis": _diagnosis(spec.definitions),
        "site": pl.col("site"),
    }
    return indexes.select(**{each.name: expressions[each.name] for each in spec.in_block("stay")}).get_columns()


def _age(people: pl.DataFrame, spec: FeatureSpec) -> pl.Expr:
    """The age at discharge in years, to two decimal places."""
    born, day = pl.lit(people["birth_date"]), pl.col("discharge")
    years = ((day - born).dt.total_days().clip(0) / 365.25).round(2)
    if spec.definitions.age_turns_on_birthday:  # Leap days and rounding can put that a day or two off.
        before_birthday = _month_and_day(day) < _month_and_day(born)
        completed = (day.dt.year() - born.dt.year() - before_birthday.cast(int)).clip(0)
        years = years.clip(completed, completed + 0.99)
    by_source = {"birth_date": years, "age": pl.col("age")}
    return pl.coalesce(pl.lit(None, pl.Float64), *(by_source[name] for name in _sources(spec, "age")))


def _month_and_day(date: pl.Expr) -> pl.Expr:
    """A number that orders dates within a year, and is the same in a leap year."""
    return date.dt.month().cast(int) * 31 + date.dt.day()


def _emergency(discharges: Discharges, spec: FeatureSpec) -> pl.Expr:
    """Where the column is blank, an ED visit that day or the day before makes the admission an emergency."""
    by_source = {"emergency": pl.col("emergency").cast(pl.Int64)}
    if "events" in _sources(spec, "emergency"):
        by_source["events"] = pl.lit(pl.Series(discharges.timeline.ed_visits(days=1).led_to_admission))
    return pl.coalesce(pl.lit(None, pl.Int64), *(by_source[name] for name in _sources(spec, "emergency")))


def _diagnosis(definitions: Definitions) -> pl.Expr:
    """An ICD code becomes its category, such as "icd10:I50". Any other code stays as it is."""
    category = pl.format("{}:{}", "diagnosis_system", pl.col("diagnosis").str.head(definitions.diagnosis_characters))
    return pl.when(pl.col("diagnosis_system").is_in(ICD)).then(category).otherwise("diagnosis")


def _sources(spec: FeatureSpec, name: str) -> tuple[str, ...]:
    return spec[name].sources if name in spec else ()
