"""MIMIC-IV (Johnson et al. 2023) and MIMIC-III (Johnson et al. 2016). Only the columns that are needed are read."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from readmit.core.errors import InputError
from readmit.core.settings import FileSettings, Study
from readmit.ingest.formats.published import Published, coded, events_of, standard_table
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.files import first_rows, stem, table_files
from readmit.ingest.parsing.parts import FILE, ROW
from readmit.ingest.parsing.table import Table
from readmit.ingest.standard import Tables

# Deaths are known for a year after a discharge. Following anybody longer would depend on their coming back.
DEFAULTS = {"cohort": {"shifted_dates": True, "max_days": 365}}

DISPOSITIONS = {
    "OTHER FACILITY": "facility",
    "HEALTHCARE FACILITY": "facility",
    "DISC-TRAN CANCER/CHLDRN H": "transfer",
    "DISC-TRAN TO FEDERAL HC": "transfer",
}
PLANNED = ["ELECTIVE", "SURGICAL SAME DAY ADMISSION"]
URGENT = ["EW EMER.", "DIRECT EMER.", "URGENT", "EMERGENCY"]
NOT_INPATIENT = ["AMBULATORY OBSERVATION", "DIRECT OBSERVATION", "EU OBSERVATION"]
OBSERVED = [*NOT_INPATIENT, "OBSERVATION ADMIT"]
OLDEST_AGE = 90
SHORT_SENTENCE = r"^([^\s*]+?(?: [^\s*.]+?)??) ?\*?(?:\.\s|\.?$)"
"""A first sentence of one or two words, such as "NEG." or "<0.01.". A longer one is a remark, and no result."""
ED = pl.lit("ED")


def recognises(folder: Path) -> bool:
    return {"admissions", "patients", "diagnoses_icd"} <= _files(folder).keys()


def read(folder: Path, study: Study) -> Tables:
    files, published = _files(folder), Published(study)
    is_mimic_iii = "dob" in map(str.lower, first_rows(files["patients"], ["subject_id"]).columns)
    stays = published.files(
        "admissions",
        [files["admissions"]],
        "subject_id hadm_id admission_type discharge_location insurance marital_status hospital_expire_flag",
        "admittime dischtime edregtime",
    )
    if stays.cells["hadm_id"].is_duplicated().any():
        raise InputError(f"{stays.name} has a hadm_id twice. Use the file as it is published.")
    age_columns = "dob" if is_mimic_iii else "anchor_age anchor_year"
    people = published.files("patients", [files["patients"]], f"subject_id gender {age_columns}", "dod")
    add_ages = _with_ages_from_births if is_mimic_iii else _with_ages_from_anchors
    with_ages = add_ages(stays.cells, people)

    kind = pl.col("admission_type")
    admissions = with_ages.select(
        FILE,
        ROW,
        "admission_type",
        "insurance",
        "marital_status",
        "age",
        patient_id="subject_id",
        encounter_id="hadm_id",
        admit="admittime",
        discharge="dischtime",
        disposition=pl.when(hospital_expire_flag="1").then(pl.lit("died")).otherwise("discharge_location"),
        emergency=kind.is_in(URGENT) | pl.col("edregtime").is_not_null(),
        planned=kind.is_in(PLANNED),
        **classes(kind, study),
    )
    patients = people.cells.select(FILE, ROW, patient_id="subject_id", sex="gender", death_date="dod")
    return Tables(
        published.admissions(stays.name, admissions, DISPOSITIONS),
        [Table("patients", people.name, patients, FileSettings(), published.log)],
        _events(files, published, stays, is_mimic_iii),
        measurements=_laboratory_results(files, published),
    )


def classes(kind: pl.Expr, study: Study) -> dict[str, pl.Expr]:
    """Return the column `class`, by the type of admission, if observation stays do not count in this study."""
    observation = pl.when(kind.is_in(NOT_INPATIENT)).then(pl.lit("observation")).otherwise(pl.lit("inpatient"))
    counts_observation = "observation" in study.cohort.classes or study.cohort.rules == "smtlr"
    return {} if counts_observation else {"class": observation}


def _with_ages_from_anchors(stays: pl.DataFrame, people: Table) -> pl.DataFrame:
    anchors = people.cells.select("subject_id", pl.col("anchor_age", "anchor_year").cast(pl.Float64, strict=False))
    age = pl.col("anchor_age") + pl.col("admittime").dt.year() - pl.col("anchor_year")
    return stays.join(anchors, on="subject_id", how="left").with_columns(age=age)


def _with_ages_from_births(stays: pl.DataFrame, people: Table) -> pl.DataFrame:
    """Add `age`.

    MIMIC-III moves the birth of anybody over 89 to 300 years before their first stay, which is after 2100.
    """
    moved_back = people.cells["dob"].str.contains(r"\b1[789]\d\d\b")
    people.put(dob=people.cells["dob"].set(moved_back.fill_null(False), None), moved_back=moved_back)
    read_dates(people, ["dob"])
    years = ((pl.col("admittime") - pl.col("dob")).dt.total_days() / 365.25).floor()
    births = people.cells.select("subject_id", "dob", "moved_back")
    age = pl.when("moved_back").then(OLDEST_AGE).otherwise(years)
    return stays.join(births, on="subject_id", how="left").with_columns(age=age)


def _events(files: dict[str, Path], published: Published, stays: Table, is_mimic_iii: bool) -> Iterator[Table]:
    """Yield the tables of events.

    Diagnoses, and MIMIC-III's procedures, have no date, and belong to their discharge.
    """

    def events(
        name: str, columns: str, date: str, system: str | pl.Expr, code: pl.Expr, **more: str
    ) -> Iterator[Table]:
        if name in files:
            table = published.files("events", [files[name]], f"subject_id {columns}", date)
            more |= {"date": date} if date else {"encounter_id": "hadm_id"}
            yield events_of(table, lambda cells: coded(cells, system, code, patient_id="subject_id", **more))

    came_by_ed = pl.when(pl.col("edregtime").is_not_null()).then(ED)
    yield events_of(stays, lambda cells: coded(cells, "visit", came_by_ed, patient_id="subject_id", date="edregtime"))
    if is_mimic_iii:
        code = pl.col("icd9_code")
        yield from events("diagnoses_icd", "hadm_id seq_num icd9_code", "", "icd9", code, rank="seq_num")
        yield from events("procedures_icd", "hadm_id icd9_code", "", "icd9proc", code)
        yield from events("prescriptions", "drug", "startdate", "drug", pl.col("drug"))
        return
    code, version = pl.col("icd_code"), pl.col("icd_version")
    procedure_system = version.replace({"9": "icd9proc", "10": "icd10pcs"})
    sent_home = pl.when(pl.col("eventtype") == "ED", pl.col("hadm_id").is_null()).then(ED)
    yield from events(
        "diagnoses_icd", "hadm_id seq_num icd_code icd_version", "", "icd" + version, code, rank="seq_num"
    )
    yield from events(
        "procedures_icd", "hadm_id icd_code icd_version", "chartdate", procedure_system, code, encounter_id="hadm_id"
    )
    yield from events("prescriptions", "drug", "starttime", "drug", pl.col("drug"))
    yield from events("transfers", "hadm_id eventtype", "intime", "visit", sent_home)


def _laboratory_results(files: dict[str, Path], published: Published) -> Iterator[Table]:
    """Yield the table of results, each of which is known from when it was stored."""
    if "labevents" not in files:
        return
    titles = {}
    if "d_labitems" in files:
        items = published.files("titles", [files["d_labitems"]], "itemid label fluid").cells
        in_fluid = pl.when(pl.col("fluid") != "Blood").then(pl.col("fluid").str.to_lowercase())
        title = pl.concat_str("label", in_fluid, separator=", ", ignore_nulls=True)
        titles = dict(items.select("itemid", title).rows())
    columns = "subject_id itemid value valuenum valueuom"
    table = published.files("measurements", [files["labevents"]], columns, "charttime", "storetime comments")
    yield standard_table(
        "measurements",
        table,
        lambda batch: batch.cells.select(
            FILE,
            ROW,
            patient_id="subject_id",
            date="charttime",
            known="storetime",
            code="itemid",
            title=pl.col("itemid").replace_strict(titles, default=None, return_dtype=pl.String),
            value=_result(),
            unit="valueuom",
        ),
    )


def _result() -> pl.Expr:
    """Choose each result.

    Where MIMIC-IV blanks out `value`, it keeps `valuenum`, or starts `comments` with the result.
    """
    written = pl.col("value").replace("___", None)
    is_a_limit = written.str.contains("^[<>]")
    in_comments = pl.col("comments").str.extract(SHORT_SENTENCE)
    return pl.when(is_a_limit).then(written).otherwise(pl.coalesce("valuenum", written, in_comments))


def _files(folder: Path) -> dict[str, Path]:
    return {stem(path): path for path in table_files(folder / "hosp" if (folder / "hosp").is_dir() else folder)}
