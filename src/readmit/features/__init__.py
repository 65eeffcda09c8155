"""What is known of each index at the end of its discharge day."""

import polars as pl

from readmit.cohort import Cohort
from readmit.features.clinical import clinical_features
from readmit.features.history import earlier_admissions
from readmit.features.inputs import Inputs
from readmit.features.weather import weather_features
from readmit.records import Records
from readmit.settings import Study


def build_inputs(records: Records, cohort: Cohort, study: Study) -> Inputs:
    """Every feature that can be computed, a row for each of the cohort's indexes."""
    indexes = cohort.indexes
    parts = [earlier_admissions(cohort.episodes).filter(cohort.episodes["_why"].is_null())]
    if records.weather is not None:
        parts.append(weather_features(indexes, records.weather, study, records.log))
    table = clinical_features(indexes, records.patients, pl.concat(parts, how="horizontal"))
    return Inputs(table, indexes["patient_id"].rle_id().to_numpy())
