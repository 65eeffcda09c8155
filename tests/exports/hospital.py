"""What happened at the simulated hospital, as tidy tables, and the plain tables that hold the same facts."""

from datetime import date
from functools import cache

import numpy as np
import polars as pl

from readmit.simulation import simulate_hospital

PATIENTS, END = 200, date(2024, 12, 31)
BORN_FROM = date(1928, 1, 1)  # So that a year in two digits has one meaning.
SHARE_OF_CLINIC_VISITS, SHARE_OF_DRUGS = 0.12, 0.15
DAY = ["patient_id", "date"]
IS_STAY = pl.col("class").is_in(["inpatient", "observation"])


@cache
def tidy_tables(seed):
    random = np.random.default_rng(seed)
    simulated = simulate_hospital(PATIENTS, seed).tables
    patients = simulated["patients"].filter(pl.col("birth_date") >= BORN_FROM).drop("lives_alone")
    stays, events, results = (
        simulated[name]
        .cast({pl.Categorical: pl.String})
        .filter(pl.col("patient_id").is_in(list(patients["patient_id"])))
        for name in ("admissions", "events", "measurements")
    )
    encounters = _encounters(stays, events, random)
    stays = encounters.filter(IS_STAY)
    procedures = _with_stay(events.filter(system="icd10pcs"), stays).drop_nulls("encounter_id")
    drugs = events.filter(system="atc").sample(fraction=SHARE_OF_DRUGS, seed=seed).sort(*DAY, "code")
    return {
        "encounters": _with_times(encounters, random).drop("diagnosis"),
        "patients": patients,
        "diagnoses": _diagnoses(encounters, events),
        "procedures": procedures.select("encounter_id", procedure_date="date", procedure_code="code"),
        "medications": drugs.select("patient_id", drug_date="date", drug_code="code"),
        "results": _results(_with_stay(results, stays), random),
    }


def _encounters(stays, events, random):
    """The stays, the ED visits, and some of the days at home that have a diagnosis, as visits to a clinic."""
    kind = pl.when(pl.col("emergency") == 1).then(pl.lit("emergency")).otherwise(pl.lit("elective"))
    stays = stays.with_columns(emergency=kind).drop("planned", "haemoglobin", "creatinine")
    later_days = stays.with_columns(pl.col("admit") + pl.duration(days=1), encounter_id=0)
    at_ed = _with_stay(events.filter(system="visit"), later_days).filter(pl.col("encounter_id").is_null())
    coded = _with_stay(events.filter(system="icd10"), stays.with_columns(encounter_id=0))
    at_clinic = coded.filter(pl.col("encounter_id").is_null()).join(at_ed, on=DAY, how="anti")
    at_ed, at_clinic = (days.select(DAY).unique().sort(DAY) for days in (at_ed, at_clinic))
    at_clinic = at_clinic.filter(pl.Series(random.random(at_clinic.height) < SHARE_OF_CLINIC_VISITS))
    sites = stays.unique("patient_id", keep="last", maintain_order=True).select("patient_id", "site")
    by_class = {"inpatient": stays}
    for name, days in {"emergency": at_ed, "outpatient": at_clinic}.items():
        by_class[name] = days.select("patient_id", admit="date", discharge="date").join(sites, on="patient_id")
    every = pl.concat(
        [rows.with_columns(pl.lit(name).alias("class")) for name, rows in by_class.items()], how="diagonal"
    )
    every = every.sort("admit", "patient_id", "class", "discharge", nulls_last=True)
    return every.select(pl.int_range(1, pl.len() + 1).cast(pl.String).alias("encounter_id"), pl.all())


def _with_stay(rows, stays):
    """With the `encounter_id` of the first stay that holds each row's date, if one does."""
    during = pl.col("date").is_between(pl.col("admit"), pl.col("discharge").fill_null(END))
    pairs = rows.select(DAY).unique().join(stays, on="patient_id").filter(during).sort("admit", "encounter_id")
    found = pairs.unique(DAY, keep="first", maintain_order=True).select(*DAY, "encounter_id")
    return rows.join(found, on=DAY, how="left", maintain_order="left")


def _with_times(encounters, random):
    """An encounter begins after the patient's last one ended, and a visit lasts some hours."""
    rows, last_left = [], {}
    for row in encounters.cast({pl.Date: pl.Datetime}).iter_rows(named=True):
        admit = row["admit"] + _minutes(random, 30, 840)
        admit = max(admit, last_left.get(row["patient_id"], admit) + _minutes(random, 0, 20))
        discharge = row["discharge"] and row["discharge"] + _minutes(random, 600, 1080)
        if row["discharge"] == row["admit"]:
            discharge = admit + _minutes(random, 30, 150)
        last_left[row["patient_id"]] = discharge or admit
        rows.append(row | {"admit": admit, "discharge": discharge})
    return pl.DataFrame(rows, infer_schema_length=None)


def _minutes(random, least, most):
    return np.timedelta64(random.integers(least, most), "m").item()


def _diagnoses(encounters, events):
    """An encounter has the codes of its last day, after its principal one."""
    principal = encounters.select("encounter_id", code="diagnosis").drop_nulls()
    ends = encounters.select("encounter_id", "patient_id", date="discharge")
    others = ends.join(events.filter(system="icd10"), on=DAY).select("encounter_id", "code").sort(pl.all())
    rows = pl.concat([principal, others]).unique(maintain_order=True)
    rows = rows.sort(pl.col("encounter_id").cast(int), maintain_order=True)
    return rows.select("encounter_id", rank=pl.int_range(1, pl.len() + 1).over("encounter_id"), diagnosis_code="code")


def _results(results, random):
    """A day has one sample, and a test one unit."""
    results = results.unique([*DAY, "code"], keep="first", maintain_order=True)
    samples = results.select(DAY).unique(maintain_order=True)
    samples = samples.with_columns(minute=random.integers(300, 900, samples.height))
    results = results.join(samples, on=DAY, maintain_order="left").select(
        "patient_id",
        "encounter_id",
        collected=pl.col("date").cast(pl.Datetime) + pl.duration(minutes="minute"),
        test="code",
        value="value",
        unit="unit",
    )
    results = converted(results, pl.col("unit") == "umol/L", "mg/dL", 1 / 88.4, places=2)
    return converted(results, pl.col("unit") == "g/L", "g/dL", 1 / 10, places=1)


def converted(results, which, unit, factor, places):
    number = (pl.col("value").cast(float, strict=False) * factor).round(places).cast(pl.String).str.strip_suffix(".0")
    return results.with_columns(
        value=pl.when(which, number.is_not_null()).then(number).otherwise("value"),
        unit=pl.when(which).then(pl.lit(unit)).otherwise("unit"),
    )


def plain_tables(facts):
    """The standard tables, in the standard names and words."""
    encounters = facts["encounters"]
    coded_on = pl.when(IS_STAY).then("discharge").otherwise(pl.coalesce("discharge", "admit"))
    ends = encounters.select("encounter_id", "patient_id", date=coded_on)
    admissions = encounters.filter(IS_STAY)
    events = [_events(encounters.filter(pl.col("class") == "emergency"), "admit", "visit", pl.lit("ED"))]
    if "diagnoses" in facts:
        principal = facts["diagnoses"].filter(rank=1).select("encounter_id", diagnosis="diagnosis_code")
        admissions = admissions.join(principal, on="encounter_id", how="left")
        events.append(_events(facts["diagnoses"].join(ends, on="encounter_id"), "date", "icd10", "diagnosis_code"))
    if "procedures" in facts:
        procedures = facts["procedures"].join(ends, on="encounter_id")
        day = "procedure_date" if "procedure_date" in procedures.columns else "date"
        events.append(_events(procedures, day, "procedure", "procedure_code"))
    if "medications" in facts:
        events.append(_events(facts["medications"], "drug_date", "atc", "drug_code"))
    if "problems" in facts:
        events.append(_events(facts["problems"], "noted", "icd10", "diagnosis_code"))
    tables = {"admissions": admissions.drop("class", "encounter_id"), "patients": facts["patients"]}
    if (events := pl.concat(events).drop_nulls()).height:
        tables["events"] = events
    if measured := [facts[name] for name in ("results", "vitals") if name in facts]:
        rows = pl.concat(measured, how="diagonal_relaxed")
        known = [pl.col("reported").alias("known")] if "reported" in rows.columns else []
        tables["measurements"] = rows.select("patient_id", "value", "unit", *known, date="collected", code="test")
    return tables


def _events(rows, day, system, code):
    return rows.select("patient_id", date=pl.col(day).dt.date(), system=pl.lit(system), code=code)
