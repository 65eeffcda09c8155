"""The Medical Event Data Standard, 0.4."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from readmit.codes import procedures, words
from readmit.codes.encounters import type_meaning
from readmit.core import values
from readmit.core.errors import InputError, listed
from readmit.core.settings import FileSettings, MedsSettings, Study
from readmit.ingest.converters.events import AS_PROCEDURE
from readmit.ingest.formats import mimic
from readmit.ingest.formats.published import Published, batches_of, standard_table
from readmit.ingest.parsing.files import read_parts
from readmit.ingest.parsing.parts import FILE, ROW
from readmit.ingest.parsing.table import Table
from readmit.ingest.standard import Tables

DEFAULTS: dict[str, object] = {}
SYSTEMS = {
    "DIAGNOSIS//ICD//9": "icd9",
    "DIAGNOSIS//ICD//10": "icd10",
    "PROCEDURE//ICD//9": "icd9proc",
    "PROCEDURE//ICD//10": "icd10pcs",
    "ICD9CM": "icd9",
    "ICD9Proc": "icd9proc",
    "ICD10CM": "icd10",
    "ICD10PCS": "icd10pcs",
    "ICD10": "icd10",
    "ATC": "atc",
}
SEX, BIRTH, DEATH = ("GENDER", "SEX", "Gender"), ("MEDS_BIRTH",), ("MEDS_DEATH",)
CODE = pl.col("code")
MEASURED = r"^(?:(?<system>[A-Z_]+)//?)?(?<code>.+?)(?://(?<unit>.*))?$"


def recognises(folder: Path) -> bool:
    return (folder / "data").is_dir() and not any(folder.glob("admissions*")) and bool(_shards(folder))


def read(folder: Path, study: Study) -> Tables:
    """Read the shards three times: for the few facts that make the stays and patients, for events, and for results."""
    published, settings = Published(study), study.meds

    def facts() -> Table:
        optional = "numeric_value text_value unit"
        parts = read_parts([folder / "data"], ["subject_id", "time", "code", *optional.split()], only=True)
        return published.table("events", "data", parts, "subject_id code", "time", optional)

    is_no_event = _code_begins([settings.admission, settings.discharge, *SEX, *BIRTH, *DEATH])
    stay_facts = pl.concat(cells.filter(is_no_event) for cells in batches_of(facts()))
    stay_facts = stay_facts.select(FILE, ROW, "code", patient_id="subject_id", date="time")
    for prefix in (settings.admission, settings.discharge):
        if not stay_facts.select(_code_begins([prefix]).any()).item():
            common = facts().cells["code"].str.replace("/.*", "").value_counts().sort("count", "code", descending=True)
            raise InputError(
                f"No code begins with {prefix}. Set meds.admission and meds.discharge. "
                f"Codes here begin with {listed(common['code'], most=15)}."
            )

    def measurements() -> Iterator[Table]:
        yield standard_table("measurements", facts(), partial(_measurements, is_no_event))

    return Tables(
        published.admissions("data", _stays(stay_facts, published), mimic.DISPOSITIONS),
        [Table("patients", "data", _patients(stay_facts), FileSettings(), published.log)],
        [standard_table("events", facts(), partial(_events, is_no_event, settings))],
        measurements=measurements(),
    )


def _stays(stay_facts: pl.DataFrame, published: Published) -> pl.DataFrame:
    study = published.study
    admissions = stay_facts.filter(_code_begins([study.meds.admission])).sort("date", "code")
    discharges = stay_facts.filter(_code_begins([study.meds.discharge])).sort("date", "code")

    mimic_types = dict.fromkeys(mimic.URGENT, "emergency") | dict.fromkeys(mimic.OBSERVED, "other")
    written = admissions.select(_part_after(study.meds.admission)).to_series()
    kind = words.meanings_of(written, type_meaning(mimic_types | study.admissions.types)).replace("unknown", None)
    admissions = admissions.select(
        FILE,
        ROW,
        "patient_id",
        admit="date",
        emergency=pl.when(kind.is_in(["emergency", "elective"])).then(kind == "emergency"),
        planned=kind == "elective",
        **mimic.classes(pl.lit(written), study),
    )
    disposition = _part_after(study.meds.discharge).replace("UNK", None)
    stays = _paired(admissions, discharges.select("patient_id", discharge="date", disposition=disposition))
    unpaired = max(discharges.height - stays["discharge"].count(), 0)
    published.log.note("MEDS discharges with no admission, and so not used", unpaired)
    return stays


def _paired(admissions: pl.DataFrame, discharges: pl.DataFrame) -> pl.DataFrame:
    """Pair each patient's first admission with the first discharge, and so on, which also suits overlapping stays.

    Where a patient's do not pair off, each admission takes the next discharge, unless another admission comes first.
    """
    turn = pl.int_range(pl.len()).over("patient_id").alias("turn")
    in_turn = admissions.with_columns(turn).join(
        discharges.with_columns(turn), on=["patient_id", "turn"], how="full", coalesce=True
    )
    fits = (pl.col("admit").dt.date() <= pl.col("discharge").dt.date()).fill_null(False).all().over("patient_id")
    in_turn = in_turn.filter(fits).drop("turn")
    unpaired = admissions.filter(~pl.col("patient_id").is_in(in_turn["patient_id"].implode()))
    unpaired = unpaired.join_asof(
        discharges, left_on="admit", right_on="discharge", by="patient_id", strategy="forward", check_sortedness=False
    )
    overtaken = (pl.col("admit").shift(-1).over("patient_id") < pl.col("discharge")).fill_null(False)
    return pl.concat([in_turn, unpaired.with_columns(pl.when(~overtaken).then(pl.col("discharge", "disposition")))])


def _patients(stay_facts: pl.DataFrame) -> pl.DataFrame:
    return (
        stay_facts.filter(_code_begins([*SEX, *BIRTH, *DEATH]))
        .group_by("patient_id")
        .agg(
            pl.col(FILE, ROW).first(),
            sex=CODE.filter(_code_begins(SEX)).str.replace(".*/", "").min(),
            birth_date=pl.col("date").filter(_code_begins(BIRTH)).min(),
            death_date=pl.col("date").filter(_code_begins(DEATH)).min(),
        )
    )


def _events(is_no_event: pl.Expr, settings: MedsSettings, facts: Table) -> pl.DataFrame:
    """Return the dated facts without a number as events. The start of each code names its system."""
    facts.cells = facts.cells.filter(~is_no_event)
    facts.leave_out(facts.cells["time"].is_null(), "a fact without a time")
    facts.cells = facts.cells.filter(pl.col("numeric_value").is_null())
    # Converters from OMOP write one slash after the system, and others two.
    head = pl.coalesce(CODE.str.extract(f"^((?:{'|'.join(SYSTEMS)})//?)"), CODE.str.extract("^(.+?//)"))
    system = head.str.strip_chars_end("/").replace(SYSTEMS).fill_null("meds")
    is_ed = _code_begins(settings.emergency)
    meanings = facts.cells.select(CODE.unique()).select(
        written=CODE,
        system=pl.when(is_ed).then(pl.lit("visit")).otherwise(system),
        code=pl.when(is_ed).then(pl.lit("ED")).otherwise(CODE.str.slice(head.str.len_chars().fill_null(0))),
    )
    meanings = meanings.with_columns(values.per_value(meanings["written"], _as_procedure).alias(AS_PROCEDURE))
    rows = facts.cells.select(FILE, ROW, patient_id="subject_id", date="time", written=CODE)
    return rows.join(meanings, on="written", how="left").drop("written")


def _as_procedure(written: str) -> str | None:
    """Name the procedure in a code such as CPT4/27447, whose system is not among `SYSTEMS`."""
    system, _, code = written.partition("/")
    is_procedure = not code.startswith("/") and procedures.is_procedure(system, code)
    return procedures.procedure_name(system.lower(), code) if is_procedure else None


def _measurements(is_no_event: pl.Expr, facts: Table) -> pl.DataFrame:
    """Return the results. A code such as LAB//50912//mg/dL holds a kind, a test and a unit.

    Text counts as a result only under LAB or LOINC.
    """
    value = pl.coalesce("numeric_value", pl.when(_code_begins(["LAB", "LOINC"])).then("text_value"))
    cells = facts.cells.filter(~is_no_event, pl.col("time").is_not_null(), value.is_not_null())
    parts = pl.col("written").str.extract_groups(MEASURED).struct
    tests = cells.select(written=CODE.unique()).with_columns(
        system=parts["system"], code=parts["code"], unit_in_code=parts["unit"].replace("UNK", None)
    )
    rows = cells.select(FILE, ROW, "unit", patient_id="subject_id", date="time", value=value, written=CODE)
    rows = rows.join(tests, on="written", how="left")
    return rows.with_columns(unit=pl.coalesce("unit_in_code", "unit")).drop("written", "unit_in_code")


def _code_begins(prefixes: Sequence[str]) -> pl.Expr:
    """Mark the codes that are one of these, with or without further parts after a slash."""
    return CODE.str.contains(f"^({'|'.join(map(pl.escape_regex, prefixes))})(/|$)")


def _part_after(prefix: str) -> pl.Expr:
    return CODE.str.slice(len(prefix)).str.strip_chars_start("/").str.replace("//.*", "")


def _shards(folder: Path) -> list[Path]:
    return sorted(path for path in (folder / "data").rglob("*.parquet") if not path.name.startswith("."))
