"""The HOSPITAL score, 0 to 13, with the points of its international validation (Donzé et al. 2016).

It is a baseline to compare with, and never an input.
"""

import re

import numpy as np
import polars as pl

from readmit.codes.analytes import HAEMOGLOBIN, SODIUM, Analyte
from readmit.codes.units import conversion
from readmit.core.arrays import Array
from readmit.core.records import Records
from readmit.core.settings import FeatureSettings
from readmit.features.blocks.base import Columns, Discharges
from readmit.features.spec import Feature, FeatureSpec, LabTest
from readmit.features.timeline import Timeline

NAME = "hospital_score"
UNITS = {HAEMOGLOBIN: "g/dL", SODIUM: "mmol/L"}
HIGHEST_HAEMOGLOBIN = 25
"""In g/dL. A higher value without a unit is in g/L."""
CANCER = re.compile(r"icd10:C(?!44)|icd9:(1[4-9]\d|20\d)(?<!173)")
"""Records seldom name the service, so a cancer coded in the stay stands for oncology, as in Aubert et al. 2017."""


def features(records: Records, settings: FeatureSettings, earlier: FeatureSpec) -> list[Feature]:
    tests = [_test_of(analyte, earlier) for analyte in UNITS]
    sources = tuple(test.name for test in tests if test)
    return [Feature(NAME, "number", "HOSPITAL score", NAME, sources, role="comparison")] if all(tests) else []


def _test_of(analyte: Analyte, spec: FeatureSpec) -> LabTest | None:
    its = (test for test in spec.definitions.tests if test.analyte == analyte.name and test.has_numbers)
    return next((test for test in its if test.unit is None or conversion(test.unit, UNITS[analyte], analyte)), None)


def compute(discharges: Discharges, spec: FeatureSpec, columns: Columns) -> list[pl.Series]:
    """A part that is not known scores no points."""
    if NAME not in spec or spec[NAME].role != "comparison":
        return []
    timeline, nights, admissions = discharges.timeline, pl.col("length_of_stay"), pl.col("admissions_last_year")
    haemoglobin, sodium = (_last_in_stay(analyte, spec) for analyte in UNITS)
    points = [
        pl.when(haemoglobin > HIGHEST_HAEMOGLOBIN).then(haemoglobin / 10).otherwise(haemoglobin) < 12,
        pl.lit(pl.Series(_points_for_cancer(timeline))),
        sodium < 135,
        pl.lit(_had_procedure(discharges, spec)),
        pl.coalesce(pl.col("^emergency$"), 1 - pl.col("^planned$"), 0),
        pl.when(admissions > 5).then(5).when(admissions >= 2).then(2).otherwise(0),
        2 * (nights >= 5),
    ]
    score = pl.sum_horizontal(each.cast(pl.Int64) for each in points)
    return pl.DataFrame(dict(columns)).select(score.alias(NAME)).get_columns()


def points_for_codes(timeline: Timeline) -> Array:
    """Those for a cancer and a procedure that are dated in the stay."""
    procedures = np.array([name in timeline.procedures for name in timeline.names])
    return _points_for_cancer(timeline) + timeline.seen_in_stay(procedures)


def _points_for_cancer(timeline: Timeline) -> Array:
    return 2 * timeline.seen_in_stay(np.array([bool(CANCER.match(name)) for name in timeline.names]))


def _had_procedure(discharges: Discharges, spec: FeatureSpec) -> pl.Series:
    indexes = discharges.cohort.indexes
    known_in_time = (indexes["_procedure_known"] <= indexes["discharge"]).fill_null(False)
    return known_in_time & ("events" in spec.timeline_sources)


def _last_in_stay(analyte: Analyte, spec: FeatureSpec) -> pl.Expr:
    test = _test_of(analyte, spec)
    assert test
    way = conversion(test.unit or UNITS[analyte], UNITS[analyte], analyte)
    assert way
    value = (pl.col(test.name).cast(pl.Float64) * way.factor).round(3)
    return pl.when(pl.col(f"{test.name}_days_ago") <= pl.col("length_of_stay")).then(value)
