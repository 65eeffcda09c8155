"""Coded events: their systems, and which of them are procedures."""

import polars as pl
import pytest
from helpers import cohort, stays, write

from readmit.ingest.source import find_source

IDS = [f"P{number:02}" for number in range(12)]
STAYS = stays(*(f"{id},03-02,03-05,s{id}" for id in IDS), columns="encounter_id")
NORMAL = "\n".join(
    [
        "patient_id,date,code,value,unit",
        *(f"{id},2020-03-03,{test}" for id in IDS for test in ("HGB,14,g/dL", "NA,140,mmol/L")),
    ]
)


@pytest.mark.parametrize(
    ("event", "kind", "points"),
    [
        ("03-03,OPCS-4,W40.1,", None, 1),
        ("03-03,ops,5-820.00,", None, 1),
        ("03-03,CPT,27447,", None, 1),
        ("03-03,CPT,99223,", None, 0),
        ("03-03,hcpcs,80053,", None, 0),
        ("03-03,snomed,80146002,", None, 0),
        ("03-03,snomed,80146002,", "procedures", 1),
        ("03-01,ccam,NFKA007,", None, 1),
        ("03-03,ccam,NFKA007,2020-03-06", None, 0),
        ("03-06,ccam,NFKA007,", None, 0),
    ],
)
def test_the_hospital_score_counts_a_procedure_known_by_the_discharge(tmp_path, event, kind, points):
    events = f"patient_id,encounter_id,date,system,code,known\nP00,sP00,2020-{event}"
    table = cohort(tmp_path, STAYS, {"events": {"kind": kind}}, events=events, measurements=NORMAL)
    assert table["hospital_score"][:2].to_list() == [points, 0]


def test_rows_that_name_their_system_overrule_what_training_said_of_a_file(tmp_path):
    write(tmp_path, admissions=STAYS, drugs="patient_id,date,code\nP00,2020-03-03,C03CA01")
    saved = find_source(tmp_path, {"events": {"file": "drugs.csv", "system": "atc"}}).records().schema
    events = pl.DataFrame(
        {"patient_id": "P00", "date": "2020-03-03", "system": ["atc", "icd10"], "code": ["C03CA01", "I50.9"]}
    )
    records = find_source({"admissions": pl.read_csv(STAYS.encode()), "events": events}, saved=saved).records()
    assert records.events.collect()["system"].to_list() == ["atc", "icd10"]
