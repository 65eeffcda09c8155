"""The Medical Event Data Standard, 0.4."""

from pathlib import Path

import polars as pl

from readmit.core.errors import InputError, listed
from readmit.core.log import Log
from readmit.core.settings import AdmissionsSettings, FileSettings, Study
from readmit.ingest.formats import mimic
from readmit.ingest.parsing.files import FILE, ROW, read_cells
from readmit.ingest.parsing.table import Table
from readmit.ingest.standard import Tables

DEFAULTS: dict[str, object] = {}
COLUMNS = ["subject_id", "time", "code", "numeric_value"]
SYSTEMS = {
    "DIAGNOSIS//ICD//9": "icd9",
    "DIAGNOSIS//ICD//10": "icd10",
    "PROCEDURE//ICD//9": "icd9proc",
    "PROCEDURE//ICD//10": "icd10pcs",
    "ICD9CM": "icd9",
    "ICD10CM": "icd10",
}


def recognises(folder: Path) -> bool:
    return (folder / "data").is_dir() and not any(folder.glob("admissions*")) and bool(_shards(folder))


def read(folder: Path, study: Study) -> Tables:
    log, settings, code = Log(), study.meds, pl.col("code")
    rows = read_cells(_shards(folder), COLUMNS, only=True)
    if missing := [name for name in COLUMNS[:3] if name not in rows.columns]:
        raise InputError(f"The files in {folder / 'data'} have no {listed(missing)}. Use MEDS 0.4.")
    if "numeric_value" in rows.columns:
        marks_a_stay = rows["code"].cast(pl.String).str.contains_any([settings.admission, settings.discharge, "MEDS_"])
        measured = rows["numeric_value"].is_not_null() & ~marks_a_stay
        log.note("MEDS measurements (rows with a numeric value) not used", int(measured.sum()))
        rows = rows.filter(~measured)
    rows = rows.select(FILE, ROW, pl.col("code").cast(pl.String), patient_id="subject_id", date="time")

    def starting(prefix: str) -> pl.Expr:
        return (code == prefix) | code.str.starts_with(f"{prefix}//")

    def rest(prefix: str) -> pl.Expr:
        return code.str.slice(len(prefix) + 2).str.replace("//.*", "")

    came, left = (
        rows.filter(starting(prefix)).sort("date", "code") for prefix in (settings.admission, settings.discharge)
    )
    if came.is_empty() or left.is_empty():
        common = rows["code"].str.replace("//.*", "").value_counts().sort("count", "code", descending=True)["code"]
        raise InputError(
            f"No code begins with {settings.admission if came.is_empty() else settings.discharge}. Set meds.admission "
            f"and meds.discharge. Codes here begin with {listed(common, most=15)}."
        )
    kind = rest(settings.admission)
    came = came.select(
        FILE,
        ROW,
        "patient_id",
        admit="date",
        emergency=pl.when(kind.is_in(mimic.URGENT + mimic.PLANNED)).then(kind.is_in(mimic.URGENT)),
        planned=pl.when(kind != "").then(kind.is_in(mimic.PLANNED)),
    )
    left = left.select("patient_id", discharge="date", disposition=rest(settings.discharge).replace("UNK", None))
    own = study.admissions.dispositions if isinstance(study.admissions.dispositions, dict) else {}
    words = AdmissionsSettings.model_validate({"dispositions": mimic.DISPOSITIONS | own})
    stays = Table("admissions", "data", _paired(came, left), words, log)

    sex = starting("GENDER") | starting("SEX")
    personal = sex | code.is_in(["MEDS_BIRTH", "MEDS_DEATH"])
    people = (
        rows.filter(personal)
        .group_by("patient_id")
        .agg(
            pl.col(FILE, ROW).first(),
            sex=code.filter(sex).str.replace(".*//", "").min(),
            birth_date=pl.col("date").filter(code == "MEDS_BIRTH").min(),
            death_date=pl.col("date").filter(code == "MEDS_DEATH").min(),
        )
    )

    rows = rows.filter(~personal, ~starting(settings.admission), ~starting(settings.discharge))
    log.note("MEDS facts without a time not used", rows["date"].null_count())
    head = pl.coalesce(code.str.extract(f"^({'|'.join(SYSTEMS)})//"), code.str.extract("^(.+?)//"))
    ed = starting(settings.emergency)
    events = rows.drop_nulls("date").with_columns(
        system=pl.when(ed).then(pl.lit("visit")).otherwise(head.replace(SYSTEMS).fill_null("meds")),
        code=pl.when(ed).then(pl.lit("ED")).otherwise(code.str.slice((head.str.len_chars() + 2).fill_null(0))),
    )
    patients = [Table("patients", "data", people, FileSettings(), log)]
    return Tables(stays, patients, [Table("events", "data", events, FileSettings(), log)])


def _shards(folder: Path) -> list[Path]:
    return sorted(path for path in (folder / "data").rglob("*.parquet") if not path.name.startswith("."))


def _paired(came: pl.DataFrame, left: pl.DataFrame) -> pl.DataFrame:
    """Admissions with their discharges: the first with the first and so on, which also suits overlapping stays.

    Where a patient's do not pair off, each admission takes the next discharge, unless another admission comes first.
    """
    turn = pl.int_range(pl.len()).over("patient_id").alias("turn")
    in_turn = came.with_columns(turn).join(
        left.with_columns(turn), on=["patient_id", "turn"], how="full", coalesce=True
    )
    fits = (pl.col("admit").dt.date() <= pl.col("discharge").dt.date()).fill_null(False).all().over("patient_id")
    in_turn = in_turn.filter(fits).drop("turn")
    others = came.filter(~pl.col("patient_id").is_in(in_turn["patient_id"].implode()))
    others = others.join_asof(
        left, left_on="admit", right_on="discharge", by="patient_id", strategy="forward", check_sortedness=False
    )
    overtaken = (pl.col("admit").shift(-1).over("patient_id") < pl.col("discharge")).fill_null(False)
    return pl.concat([in_turn, others.with_columns(pl.when(~overtaken).then(pl.col("discharge", "disposition")))])
