"""MIMIC-IV (Johnson et al. 2023). Only the tables and columns that are needed are read."""

from pathlib import Path

import polars as pl

from readmit.core.errors import InputError
from readmit.core.log import Log
from readmit.core.settings import AdmissionsSettings, Study
from readmit.ingest.formats.published import coded, open_published
from readmit.ingest.parsing.files import FILE, ROW, stem, table_files
from readmit.ingest.parsing.table import Table
from readmit.ingest.standard import Tables

# Deaths are known for a year after a discharge. Following anybody longer would depend on their coming back.
DEFAULTS = {"cohort": {"shifted_dates": True, "max_days": 365}}

DISPOSITIONS = {
    "CHRONIC/LONG TERM ACUTE CARE": "facility",
    "PSYCH FACILITY": "facility",
    "OTHER FACILITY": "facility",
    "HEALTHCARE FACILITY": "facility",
    "ASSISTED LIVING": "facility",
}
PLANNED = ["ELECTIVE", "SURGICAL SAME DAY ADMISSION"]
URGENT = ["EW EMER.", "DIRECT EMER.", "URGENT"]


def recognises(folder: Path) -> bool:
    return {"admissions", "patients", "diagnoses_icd"} <= _files(folder).keys()


def read(folder: Path, study: Study) -> Tables:
    files, log = _files(folder), Log()

    def table(name: str, columns: str, section: str = "events") -> Table:
        return open_published(section, [files[name]], columns.split(), log)

    stays = table(
        "admissions",
        "subject_id hadm_id admittime dischtime admission_type discharge_location insurance marital_status "
        "edregtime hospital_expire_flag",
        "admissions",
    )
    people = table("patients", "subject_id gender anchor_age anchor_year dod", "patients")
    diagnoses = table("diagnoses_icd", "hadm_id seq_num icd_code icd_version")
    if stays.cells["hadm_id"].is_duplicated().any():
        raise InputError(f"{stays.name} has a hadm_id twice. Use the file as it is published.")
    patient, icd = pl.col("subject_id"), "icd" + pl.col("icd_version")

    # Diagnoses have no date. They are coded for the whole stay, so they belong to its discharge.
    diagnoses.cells = diagnoses.cells.join(stays.cells["hadm_id", "subject_id", "dischtime"], on="hadm_id", how="left")
    principal = (
        diagnoses.cells.filter(seq_num="1")
        .group_by("hadm_id")
        .agg(diagnosis=pl.col("icd_code").min(), diagnosis_system=icd.min())
    )
    events = [coded(diagnoses, patient, "dischtime", icd, ["icd_code"])]
    events.append(coded(stays, patient, "edregtime", "visit", pl.when(pl.col("edregtime") != "").then(pl.lit("ED"))))
    if "procedures_icd" in files:
        system = pl.col("icd_version").replace({"9": "icd9proc", "10": "icd10pcs"})
        events.append(
            coded(
                table("procedures_icd", "subject_id chartdate icd_code icd_version"),
                patient,
                "chartdate",
                system,
                ["icd_code"],
            )
        )
    if "prescriptions" in files:
        events.append(
            coded(table("prescriptions", "subject_id starttime drug"), patient, "starttime", "drug", ["drug"])
        )
    if "transfers" in files:
        sent_home = (pl.col("eventtype") == "ED") & (pl.col("hadm_id").fill_null("") == "")
        visits = table("transfers", "subject_id hadm_id eventtype intime")
        events.append(coded(visits, patient, "intime", "visit", pl.when(sent_home).then(pl.lit("ED"))))

    def year(column: str) -> pl.Expr:
        return pl.col(column).str.head(4).cast(pl.Float64, strict=False)

    kind = pl.col("admission_type")
    stays.settings = AdmissionsSettings.model_validate({"dispositions": DISPOSITIONS})
    stays.cells = (
        stays.cells.join(principal, on="hadm_id", how="left")
        .join(people.cells["subject_id", "anchor_age", "anchor_year"], on="subject_id", how="left")
        .select(
            FILE,
            ROW,
            "diagnosis",
            "diagnosis_system",
            "admission_type",
            "insurance",
            "marital_status",
            patient_id=patient,
            admit="admittime",
            discharge="dischtime",
            disposition=pl.when(hospital_expire_flag="1").then(pl.lit("died")).otherwise("discharge_location"),
            emergency=kind.is_in(URGENT) | (pl.col("edregtime").fill_null("") != ""),
            planned=kind.is_in(PLANNED),
            age=year("anchor_age") + year("admittime") - year("anchor_year"),
        )
    )
    people.cells = people.cells.select(FILE, ROW, patient_id=patient, sex="gender", death_date="dod")
    return Tables(stays, [people], events)


def _files(folder: Path) -> dict[str, Path]:
    return {stem(path): path for path in table_files(folder / "hosp" if (folder / "hosp").is_dir() else folder)}
