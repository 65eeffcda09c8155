"""OMOP's `measurement`, as the standard table."""

import polars as pl

from readmit.codes import systems
from readmit.ingest.parsing.date_columns import read_dates
from readmit.ingest.parsing.files import FILE, ROW
from readmit.ingest.parsing.table import Table

COLUMNS = (
    "measurement_concept_id measurement_source_value measurement_datetime operator_concept_id value_as_number "
    "value_as_concept_id value_source_value unit_concept_id unit_source_value"
)
OPERATORS = {"4171756": "<", "4171754": "<", "4172704": ">", "4171755": ">"}
WORDS = {"9191": "positive", "45884084": "positive", "9189": "negative", "45878583": "negative"}
UNITS = {
    "8840": "mg/dL",
    "8713": "g/dL",
    "8636": "g/L",
    "8753": "mmol/L",
    "8749": "µmol/L",
    "9557": "mEq/L",
    "8554": "%",
}


def results(table: Table) -> pl.DataFrame:
    """A word or a unit is its concept where that is known here, or else the source's value, or else the number."""
    read_dates(table, ["measurement_datetime"])
    day, time, source = pl.col("measurement_date"), pl.col("measurement_datetime"), pl.col("measurement_source_value")
    concept = pl.col("measurement_concept_id").replace("0", None)
    operator = pl.col("operator_concept_id").replace_strict(OPERATORS, default="")
    is_diagnosis = systems.real_diagnoses(table.cells["measurement_source_value"]).is_not_null()
    rows = table.cells.select(
        FILE,
        ROW,
        patient_id="person_id",
        date=pl.when(time.dt.date() == day.dt.date()).then(time).otherwise(day),
        system=pl.when(concept.is_not_null()).then(pl.lit("omop")),
        code=pl.coalesce(concept, source),
        title=pl.when(source.str.contains(r"\pL{3}")).then(source),
        value=pl.coalesce(operator + pl.col("value_as_number"), _meaning("value_as", "value_source_value", WORDS)),
        unit=_meaning("unit", "unit_source_value", UNITS),
    )
    table.leave_out(rows["code"].is_null(), "no test")
    return rows.filter(~is_diagnosis, pl.col("code").is_not_null())


def _meaning(field: str, source: str, known: dict[str, str]) -> pl.Expr:
    concept = pl.col(f"{field}_concept_id").replace("0", None)
    return pl.coalesce(concept.replace_strict(known, default=None), source, pl.format("concept {}", concept))
