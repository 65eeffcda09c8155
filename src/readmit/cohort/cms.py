"""What CMS's lists say of each stay: whether it was planned, and whether it can be an index."""

import polars as pl

from readmit.core import values
from readmit.core.errors import InputError
from readmit.core.records import ADMIT, DISCHARGE, Records
from readmit.core.value_sets import DIAGNOSES, PROCEDURES, Name, ValueSets


def with_listed(stays: pl.DataFrame, records: Records, value_sets: ValueSets) -> pl.DataFrame:
    """The stays, in order, with `_is_planned` by the Planned Readmission Algorithm, and `_has_excluded_diagnosis`."""
    principal = stays.select(pl.when(pl.col("_system").is_in(DIAGNOSES)).then(pl.format("{}:{}", "_system", "_code")))
    diagnosis, procedures = principal.to_series(), _procedures(stays, records)
    _check_codes(pl.concat([diagnosis.drop_nulls(), procedures["code"]]), records, value_sets)

    def is_on(name: Name, codes: pl.Series) -> pl.Series:
        return values.per_value(codes, lambda code: value_sets.has(name, code), pl.Boolean).fill_null(False)

    def has_procedure(name: Name) -> pl.Expr:
        return pl.int_range(pl.len()).is_in(procedures["stay"].filter(is_on(name, procedures["code"])).implode())

    return stays.with_columns(
        _is_planned=has_procedure("always_planned_procedures")
        | is_on("always_planned_diagnoses", diagnosis)
        | (has_procedure("potentially_planned_procedures") & ~is_on("acute_diagnoses", diagnosis)),
        _has_excluded_diagnosis=(~has_procedure("surgical_procedures") & is_on("excluded_cancer", diagnosis))
        | is_on("excluded_other", diagnosis),
    )


def _procedures(stays: pl.DataFrame, records: Records) -> pl.DataFrame:
    """Each `stay`'s `code`s: those on its row, and the events dated within it. A shared day is the earlier stay's."""
    is_the_last = (ADMIT.max().over("patient_id") == ADMIT) & DISCHARGE.is_null()
    last_day = pl.when(is_the_last).then(ADMIT.dt.offset_by("1y")).otherwise(pl.coalesce(DISCHARGE, ADMIT))
    spans = stays.select("patient_id", "_procedures", stay=pl.int_range(pl.len()), first=ADMIT, last=last_day)
    on_rows = spans.select("stay", "patient_id", date="last", code=pl.col("_procedures").str.split(" "))
    on_rows = on_rows.explode("code").drop_nulls()
    if records.events is None:
        return on_rows.select("stay", "code")
    dated = (
        records.events.filter(pl.col("system").is_in(PROCEDURES))
        .select("patient_id", "date", code=pl.format("{}:{}", "system", "code"))
        .collect(engine="streaming")
        .join(on_rows, on=["patient_id", "date", "code"], how="anti")  # Codes on a row are events too.
        .join(spans, on="patient_id")
        .filter(pl.col("date").is_between("first", "last"))
        .group_by("patient_id", "date", "code")
        .agg(pl.col("stay").sort_by("first", "stay").first())
    )
    return pl.concat([on_rows.select("stay", "code"), dated.select("stay", "code")])


def _check_codes(codes: pl.Series, records: Records, value_sets: ValueSets) -> None:
    systems = set(codes.unique().str.extract("^(.*?):"))
    for system in sorted(systems & {*DIAGNOSES, *PROCEDURES} - value_sets.categories.keys()):
        raise InputError(
            f"The stays have {system} codes, and CMS's lists came without the CCS map for those.",
            "Add it to the folder in cohort.value_sets. docs/cms.md says where to get it.",
        )
    is_mapped = values.per_value(codes, value_sets.category_of.__contains__, pl.Boolean)
    records.log.note(
        "Principal diagnoses and procedures that are in no CCS map, and so have no category", int((~is_mapped).sum())
    )
    if "icd9" in systems:
        records.log.note(
            "CMS lists injuries, complications and acute heart failure by ICD-10 code alone, so too many ICD-9 returns "
            "will look planned"
        )
