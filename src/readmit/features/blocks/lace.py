"""The LACE index (van Walraven et al. 2010), with two of its parts: the Charlson index and emergency visits."""

from collections.abc import Collection
from dataclasses import replace

import polars as pl

from readmit.codes.charlson import ICD
from readmit.core.arrays import Array
from readmit.core.records import Records
from readmit.core.settings import FeatureSettings
from readmit.features.blocks.base import Columns, Discharges
from readmit.features.blocks.stay import shows_ed_visits
from readmit.features.inputs import Inputs
from readmit.features.spec import Definitions, Feature, FeatureSpec
from readmit.features.timeline import Timeline

PARTS = {
    "length_of_stay": "length of stay",
    "emergency": "acuity",
    "charlson": "comorbidity",
    "ed_visits": "emergency visits",
}
CHARLSON = Feature(
    "charlson", "number", "Charlson comorbidity score", "lace", ("events", "diagnosis"), from_any_source=True
)
ED_VISITS = Feature("ed_visits", "number", "Emergency visits in 6 months", "lace", ("events",))
LACE = Feature("lace", "number", "LACE score", "lace", tuple(PARTS), from_any_source=True)
SUMS = (CHARLSON.name, LACE.name)
"""These two features only sum up other features and codes, so they change when those do."""


def features(records: Records, settings: FeatureSettings, so_far: FeatureSpec) -> list[Feature]:
    """A part that the records cannot show scores no points."""
    allowed = []
    icd_sources = _sources_of_icd_codes(records)
    if settings.charlson or (settings.charlson is None and icd_sources):
        allowed.append(replace(CHARLSON, sources=icd_sources or CHARLSON.sources))
    if shows_ed_visits(records, settings):
        allowed.append(ED_VISITS)
    parts = tuple(feature.name for feature in (*so_far, *allowed) if feature.name in PARTS)
    return [*allowed, replace(LACE, sources=parts)]


def _sources_of_icd_codes(records: Records) -> tuple[str, ...]:
    sources = []
    if records.events is not None and records.events.filter(pl.col("system").is_in(ICD)).head(1).collect().height:
        sources.append("events")
    if records.admissions["diagnosis_system"].is_in(ICD).any():
        sources.append("diagnosis")
    return tuple(sources)


def compute(discharges: Discharges, spec: FeatureSpec, columns: Columns) -> list[pl.Series]:
    parts = {name: columns[name] for name in PARTS if name in columns}
    if "charlson" in spec:
        parts["charlson"] = pl.Series(charlson_index(discharges.timeline, spec.definitions))
    if "ed_visits" in spec:
        ed = discharges.timeline.ed_visits(spec.definitions.ed_visit_days)
        parts["ed_visits"] = pl.Series(ed.visits - ed.led_to_admission)
    return pl.DataFrame(parts).with_columns(lace=_points(spec["lace"].sources)).get_columns()


def _points(parts: Collection[str]) -> pl.Expr:
    """The sum of LACE's points for these parts. A blank part scores nothing."""
    nights, charlson = pl.col("length_of_stay"), pl.col("charlson")
    points = {
        "length_of_stay": pl.when(nights >= 14).then(7).when(nights >= 7).then(5).otherwise(nights.clip(0, 4)),
        "emergency": 3 * pl.col("emergency"),
        "charlson": pl.when(charlson >= 4).then(5).otherwise(charlson),
        "ed_visits": pl.col("ed_visits").clip(0, 4),
    }
    return pl.sum_horizontal(pl.lit(0, pl.Int64), *(points[part] for part in parts))


def charlson_index(timeline: Timeline, definitions: Definitions) -> Array:
    conditions = definitions.charlson.conditions_of(timeline.names)
    return definitions.charlson.index(timeline.sets_seen(conditions, definitions.charlson_days))


def with_sums_updated(before: Inputs, after: Inputs) -> Inputs:
    """Returns `after`, which is a changed copy of `before`, with its Charlson index and LACE changed to match."""
    if after.timeline is None:
        return after
    table = after.table
    if "charlson" in table.columns:
        table = table.with_columns(charlson=charlson_index(after.timeline, after.spec.definitions))
    if "lace" in table.columns:
        points = _points([part for part in after.spec["lace"].sources if part in table.columns])
        points_before = before.table.with_columns(_points=points)["_points"]
        table = table.with_columns(pl.col("lace") + points - points_before)
    return replace(after, table=table)


def missing_parts(inputs: Inputs) -> list[str]:
    """Names the parts that these rows' LACE goes without, as they are absent, ignored or often blank."""
    spec, table = inputs.spec, inputs.table
    often_blank = [name for name in PARTS if name in table.columns and table[name].null_count() > table.height / 5]
    missing = [words for part, words in PARTS.items() if part not in spec["lace"].sources or part in often_blank]
    if "charlson" in spec["lace"].sources and ("events" not in spec["charlson"].sources or not inputs.has_events):
        missing.append("secondary diagnoses")
    return missing
