"""Time from files to records, at a size and at ten times that: python reading.py [formats] [columns] [omop].

Every format holds the same simulated hospital. `omop` reads 50 million rows, and needs 2 GB of disk.
"""

import json
import sqlite3
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scale import command

import readmit
from readmit import api
from readmit.ingest.source import find_source
from readmit.simulation import simulate_hospital
from readmit.simulation.extract import as_extract

PATIENTS = 3_000


def write(folder, tables, suffix="csv"):
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        getattr(table, f"write_{suffix}")(folder / f"{name}.{suffix}")
    return folder


def encounters(folder, tables):
    api.init(write(folder, as_extract(tables, 0)))
    return folder


def sqlite(folder, tables):
    folder.mkdir()
    with sqlite3.connect(folder / "w.db") as database:
        for name in ("admissions", "patients", "events"):
            table = tables[name].cast(pl.String)
            database.execute(f"CREATE TABLE {name} ({', '.join(table.columns)})")
            database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * table.width)})", table.iter_rows())
    return f"sqlite:///{folder / 'w.db'}"


def numbered(tables):
    person = pl.col("patient_id").cast(pl.String).str.slice(1).cast(pl.Int64)
    stays, people, events = (tables[name].with_columns(person) for name in ("admissions", "patients", "events"))
    return stays.with_row_index("stay"), people, events.cast({"system": pl.String, "code": pl.String})


def omop_tables(tables):
    stays, people, events = numbered(tables)
    return {
        "person": people.select(person_id="patient_id", gender_concept_id=8507, year_of_birth=1950),
        "visit_occurrence": stays.select(
            visit_occurrence_id="stay",
            person_id="patient_id",
            visit_concept_id=9201,
            visit_start_date="admit",
            visit_end_date="discharge",
        ),
        "condition_occurrence": events.filter(system="icd10").select(
            person_id="patient_id", condition_concept_id=0, condition_start_date="date", condition_source_value="code"
        ),
        "drug_exposure": events.filter(system="atc").select(
            person_id="patient_id", drug_concept_id=pl.col("code").rank("dense"), drug_exposure_start_date="date"
        ),
    }


def mimic(folder, tables):
    stays, people, events = numbered(tables)
    blank = dict.fromkeys(["discharge_location", "insurance", "marital_status", "edregtime"], pl.lit(None, pl.String))
    admissions = stays.select(
        subject_id="patient_id",
        hadm_id="stay",
        admittime="admit",
        dischtime="discharge",
        admission_type=pl.lit("URGENT"),
        hospital_expire_flag=0,
        **blank,
    )
    patients = people.select(subject_id="patient_id", gender="sex", anchor_age=60, anchor_year=2020, dod="death_date")
    diagnoses = stays.select(subject_id="patient_id", hadm_id="stay", seq_num=1, icd_code="diagnosis", icd_version=10)
    drugs = events.select(subject_id="patient_id", starttime=pl.format("{} 08:00:00", "date"), drug="code")
    return write(
        folder, {"admissions": admissions, "patients": patients, "diagnoses_icd": diagnoses, "prescriptions": drugs}
    )


def meds(folder, tables):
    stays, _, events = numbered(tables)
    facts = [
        stays.select(subject_id="patient_id", time="admit", code=pl.lit("HOSPITAL_ADMISSION")),
        stays.select(subject_id="patient_id", time="discharge", code=pl.lit("HOSPITAL_DISCHARGE")),
        events.select(subject_id="patient_id", time="date", code=pl.format("{}//{}", "system", "code")),
    ]
    write(folder / "data", {"0": pl.concat(facts)}, "parquet")
    return folder


def fhir(folder, tables):
    folder.mkdir()
    with (folder / "all.ndjson").open("w") as file:
        for i, (id, start, end) in enumerate(tables["admissions"]["patient_id", "admit", "discharge"].iter_rows()):
            stay = {"resourceType": "Encounter", "class": {"code": "IMP"}, "period": {"start": start, "end": end}}
            print(json.dumps(stay | {"id": i, "subject": {"reference": f"Patient/{id}"}}, default=str), file=file)
        for i, (id, day, _, code) in enumerate(tables["events"].filter(system="icd10").gather_every(4).iter_rows()):
            coding = {"system": "http://hl7.org/fhir/sid/icd-10-cm", "code": code}
            condition = {"resourceType": "Condition", "code": {"coding": [coding]}, "recordedDate": str(day)}
            print(json.dumps(condition | {"id": i, "subject": {"reference": f"Patient/{id}"}}), file=file)
    return folder


FORMATS = {
    "Plain tables": write,
    "Encounters": encounters,
    "SQLite": sqlite,
    "OMOP": lambda folder, tables: write(folder, omop_tables(tables)),
    "MIMIC-IV": mimic,
    "MEDS": meds,
    "FHIR": fhir,
}


def seconds(work, turns=2):
    times = []
    for _ in range(turns):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def formats(folder):
    hospitals = [simulate_hospital(patients).tables for patients in (PATIENTS, 10 * PATIENTS)]
    print(f"{hospitals[0]['events'].height:,} and {hospitals[1]['events'].height:,} events")
    for name, saved_as in FORMATS.items():
        places = [saved_as(folder / f"{name} {i}", tables) for i, tables in enumerate(hospitals)]
        small, large = (seconds(find_source(place).records) for place in places)
        print(f"{name}: {small:.2f} s and {large:.2f} s, {large / small:.1f} times", flush=True)


def columns(folder):
    stays, times = simulate_hospital(1_000).tables["admissions"], []
    for count in (150, 1_500):
        numbers = np.random.default_rng(0).normal(50, 10, (stays.height, count)).round(1)
        place = write(folder / str(count), {"admissions": stays.hstack(pl.DataFrame(numbers))})
        times.append(seconds(lambda: readmit.prepare(place), turns=1))  # noqa: B023
    print(f"150 and 1,500 columns: {times[0]:.1f} s and {times[1]:.1f} s, {times[1] / times[0]:.1f} times")


def omop(folder):
    """Copies of one hospital, each with other ids, in numbered files."""
    tables, rows, copy = omop_tables(simulate_hospital(30_000).tables), 0, 0
    while rows < 50_000_000:
        ids = pl.col("^(person|visit_occurrence)_id$").cast(pl.Int64) + copy * 1_000_000
        write(folder / "cdm", {f"{name}_{copy}": table.with_columns(ids) for name, table in tables.items()})
        rows, copy = rows + sum(map(len, tables.values())), copy + 1
    took, gb = command("cohort", folder / "cdm", "--out", folder / "cohort.parquet")
    print(f"cohort from {rows:,} rows of OMOP in CSV: {took:.0f} s, {gb:.2f} GB")


if __name__ == "__main__":
    for job in (formats, columns, omop):
        if job.__name__ in sys.argv or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as name:
                job(Path(name))
