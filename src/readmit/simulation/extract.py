"""The simulated hospital as a reporting team would hand it over: every encounter, and tables keyed by them."""

import numpy as np
import polars as pl

DISPOSITIONS = {
    "home": "Home or Self Care",
    "home_care": "Home-Health Care Svc",
    "facility": "Skilled Nursing Facility",
    "hospice": "Hospice/Medical Facility",
    "against_advice": "Left Against Medical Advice",
    "transfer": "Short Term Hospital",
    "died": "Expired",
}
SYLLABLES = ["ba", "del", "fi", "gor", "hal", "ke", "lin", "mo", "nar", "pe", "quil", "ros", "tam", "vex", "wyn", "zor"]
FIRST_CSN = 40_000_001  # Epic calls an encounter's id its contact serial number.
DAY = ["patient_id", "date"]


def as_extract(tables: dict[str, pl.DataFrame], seed: int) -> dict[str, pl.DataFrame]:
    """Turns the standard tables into those of a data warehouse, with its headers, words and dates."""
    stays, events = (tables[name].cast({pl.Categorical: pl.String}) for name in ("admissions", "events"))
    encounters = _encounters(stays, events)
    # A day's codes go to the stay that ends on it, or else to the visit on it.
    of_the_day = encounters.sort(pl.col("kind") != "Inpatient", "csn").unique(DAY, keep="first").select(*DAY, "csn")
    coded = events.join(of_the_day, on=DAY).sort("csn", "system", "code")
    return {
        "encounters": _as_warehouse(encounters),
        "patients": _patients(with_contacts(tables, seed)["patients"]),
        "diagnoses": _diagnoses(encounters, coded.filter(system="icd10")),
        "procedures": coded.filter(system="icd10pcs").select(PAT_ENC_CSN_ID="csn", ICD10PCS_CODE="code"),
        "medications": coded.filter(system="atc").select(
            PAT_ENC_CSN_ID="csn", ORDER_DATE=_us_date("date"), ATC_CODE="code"
        ),
        "labs": tables["measurements"].select(
            PAT_MRN_ID="patient_id",
            RESULT_DATE=_us_date("date"),
            COMPONENT_NAME="code",
            ORD_VALUE="value",
            REFERENCE_UNIT="unit",
        ),
        "weather": tables["weather"],
        "titles": tables["titles"],
    }


def with_contacts(tables: dict[str, pl.DataFrame], seed: int = 0) -> dict[str, pl.DataFrame]:
    """Gives each patient a `name` of made-up syllables, and a `phone` from the block that is kept for fiction."""
    random, patients = np.random.default_rng(seed), tables["patients"]

    def drawn(options: list[str]) -> pl.Series:
        return pl.Series(options).gather(random.integers(len(options), size=patients.height))

    family = drawn(SYLLABLES) + drawn(SYLLABLES) + drawn(SYLLABLES)
    given = drawn(SYLLABLES) + drawn(SYLLABLES)
    phone = drawn(["202", "312", "415", "617"]) + drawn([f"-555-01{number:02}" for number in range(100)])
    return tables | {"patients": patients.with_columns(name=(family + ", " + given).str.to_titlecase(), phone=phone)}


def _encounters(stays: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Returns the stays, the ED visits, and a visit to a clinic for each other day that has a code."""
    inpatient = stays.with_columns(kind=pl.lit("Inpatient"), date="discharge")
    emergency = events.filter(system="visit").select(*DAY, kind=pl.lit("Emergency"))
    clinic = events.select(DAY).unique().join(pl.concat([inpatient[DAY], emergency[DAY]]), on=DAY, how="anti")
    visits = pl.concat([emergency, clinic.with_columns(kind=pl.lit("Outpatient"))])
    every = pl.concat([inpatient, visits.with_columns(admit="date", discharge="date")], how="diagonal")
    return every.sort("admit", "patient_id", "discharge", "kind").with_row_index("csn", FIRST_CSN)


def _as_warehouse(encounters: pl.DataFrame) -> pl.DataFrame:
    admission_type = (
        pl.when(pl.col("emergency") == 1)
        .then(pl.lit("Emergency"))
        .when(pl.col("planned") == 1)
        .then(pl.lit("Elective"))
        .when(pl.col("kind") == "Inpatient")
        .then(pl.lit("Other"))
    )
    return encounters.select(
        PAT_ENC_CSN_ID="csn",
        PAT_MRN_ID="patient_id",
        ADT_PAT_CLASS="kind",
        HOSP_ADMSN_TYPE=admission_type,
        HOSP_ADMSN_TIME=_us_date("admit") + " 08:15",
        HOSP_DISCH_TIME=_us_date("discharge") + " 14:40",
        DISCH_DISP=pl.col("disposition").cast(pl.String).replace(DISPOSITIONS),
        HOSPITAL="site",
        haemoglobin="haemoglobin",
        creatinine="creatinine",
    )


def _diagnoses(encounters: pl.DataFrame, coded: pl.DataFrame) -> pl.DataFrame:
    principal = encounters.select("csn", code=pl.col("diagnosis").cast(pl.String)).drop_nulls()
    principal_first = pl.concat([principal, coded.select("csn", "code")]).unique(maintain_order=True)
    rows = principal_first.sort("csn", maintain_order=True)
    return rows.select(PAT_ENC_CSN_ID="csn", LINE=pl.int_range(1, pl.len() + 1).over("csn"), ICD10_CODE="code")


def _patients(patients: pl.DataFrame) -> pl.DataFrame:
    return patients.select(
        PAT_MRN_ID="patient_id",
        PAT_NAME=pl.col("name").str.to_uppercase().str.replace(" ", ""),
        HOME_PHONE="phone",
        SEX="sex",
        BIRTH_DATE=_us_date("birth_date"),
        DEATH_DATE=_us_date("death_date"),
        lives_alone="lives_alone",
    )


def _us_date(column: str) -> pl.Expr:
    return pl.col(column).dt.strftime("%m/%d/%Y")
