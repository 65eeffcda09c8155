"""What is known of each index at the end of its discharge day."""

import polars as pl

from readmit.cohort import Cohort
from readmit.features.clinical import own_features, standard_features
from readmit.features.earlier import earlier_admissions
from readmit.features.histories import build_histories
from readmit.features.inputs import Inputs
from readmit.features.lace import ICD, with_lace
from readmit.features.weather import weather_features
from readmit.records import EVENTS, Records, key
from readmit.settings import Study


def allowed_by(records: Records, study: Study) -> Study:
    """The study, with the parts of LACE that it leaves open settled by what the records hold.

    A saved model keeps the answer, so one patient without ED visits scores 0 visits, not a blank.
    """
    events = EVENTS.to_frame() if records.events is None else records.events
    systems = {*events["system"].unique(), *records.admissions["diagnosis_system"].unique()}
    found = {"charlson": bool(systems & ICD.keys()), "ed_visits": events.filter(system="visit", code="ED").height > 0}
    return study.but({"features": found | study.features.model_dump(include=set(found), exclude_none=True)})


def build_inputs(records: Records, cohort: Cohort, study: Study) -> Inputs:
    """Every feature that can be computed, a row for each of the cohort's indexes."""
    indexes = cohort.indexes
    person = indexes.select("patient_id").join(records.patients, on="patient_id", how="left", maintain_order="left")
    histories = build_histories(records, cohort, {key(name) for name in study.features.ignore})
    parts = [
        with_lace(standard_features(indexes, person), histories, study.features),
        earlier_admissions(cohort.episodes).filter(cohort.episodes["_why"].is_null()),
    ]
    if records.weather is not None:
        parts.append(weather_features(indexes, records.weather, study, records.log))
    table = pl.concat(parts, how="horizontal")
    table = table.hstack(own_features(indexes, person, table.columns))
    return Inputs(table, indexes["patient_id"].rle_id().to_numpy(), histories)
