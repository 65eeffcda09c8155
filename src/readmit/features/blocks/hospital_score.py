"""The HOSPITAL score, 0 to 13, with the points of its international validation (Donzé et al. 2016).

It is a baseline to compare with, and never an input.
"""

import re

import numpy as np
import polars as pl

from readmit.codes.lab.analytes import HAEMOGLOBIN, SODIUM, Analyte
from readmit.codes.lab.units import conversion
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


def features(records: Records, settings: FeatureSettings, so_far: FeatureSpec) -> list[Feature]:
    """The score needs both a haemoglobin and a sodium among the tests."""
    haemoglobin, sodium = _test_of(HAEMOGLOBIN, so_far), _test_of(SODIUM, so_far)
    if haemoglobin is None or sodium is None:
        return []
    return [Feature(NAME, "number", "HOSPITAL score", NAME, (haemoglobin.name, sodium.name), role="comparison")]


def compute(discharges: Discharges, spec: FeatureSpec, columns: Columns) -> list[pl.Series]:
    """A part that is not known scores no points."""
    if NAME not in spec or spec[NAME].role != "comparison":
        return []
    haemoglobin = _last_in_stay(HAEMOGLOBIN, spec)
    haemoglobin = pl.when(haemoglobin > HIGHEST_HAEMOGLOBIN).then(haemoglobin / 10).otherwise(haemoglobin)
    admissions = pl.col("admissions_last_year")
    points = [
        haemoglobin < 12,
        pl.lit(pl.Series(_points_for_cancer(discharges.timeline))),
        _last_in_stay(SODIUM, spec) < 135,
        pl.lit(_had_procedure(discharges, spec)),
        _was_not_elective(columns),
        pl.when(admissions > 5).then(5).when(admissions >= 2).then(2).otherwise(0),
        2 * (pl.col("length_of_stay") >= 5),
    ]
    score = pl.sum_horizontal(each.cast(pl.Int64) for each in points)
    return pl.DataFrame(dict(columns)).select(score.alias(NAME)).get_columns()


def points_for_codes(timeline: Timeline) -> Array:
    """Returns each row's points for a cancer and a procedure that are dated in the stay."""
    procedures = np.array([name in timeline.procedures for name in timeline.names])
    return _points_for_cancer(timeline) + timeline.seen_in_stay(procedures)


def _points_for_cancer(timeline: Timeline) -> Array:
    return 2 * timeline.seen_in_stay(np.array([bool(CANCER.match(name)) for name in timeline.names]))


def _had_procedure(discharges: Discharges, spec: FeatureSpec) -> pl.Series:
    indexes = discharges.cohort.indexes
    known_in_time = (indexes["_procedure_known"] <= indexes["discharge"]).fill_null(False)
    return known_in_time & ("events" in spec.timeline_sources)


def _was_not_elective(columns: Columns) -> pl.Expr:
    emergency = pl.col("emergency") if "emergency" in columns else None
    unplanned = 1 - pl.col("planned") if "planned" in columns else None
    return pl.coalesce(emergency, unplanned, 0)


def _last_in_stay(analyte: Analyte, spec: FeatureSpec) -> pl.Expr:
    """The analyte's last value in the stay, in the unit that the score uses."""
    test = _test_of(analyte, spec)
    assert test
    to_the_scores_unit = conversion(test.unit or UNITS[analyte], UNITS[analyte], analyte)
    assert to_the_scores_unit
    value = (pl.col(test.name).cast(pl.Float64) * to_the_scores_unit.factor).round(3)
    return pl.when(pl.col(f"{test.name}_days_ago") <= pl.col("length_of_stay")).then(value)


def _test_of(analyte: Analyte, spec: FeatureSpec) -> LabTest | None:
    """The first test of this analyte whose values can be read in the unit that the score uses."""
    for test in spec.definitions.tests:
        measures_it = test.analyte == analyte.name and test.has_numbers
        if measures_it and (test.unit is None or conversion(test.unit, UNITS[analyte], analyte)):
            return test
    return None
