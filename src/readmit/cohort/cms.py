"""What CMS's lists say of each stay: whether it was planned, and whether it can be an index."""

import polars as pl

from readmit.core import values
from readmit.core.errors import InputError
from readmit.core.records import Records
from readmit.core.value_sets import DIAGNOSES, PROCEDURES, Name, ValueSets

SURE_TO_HAVE_PROCEDURES = 200
"""Among so many stays, some had a procedure. If the records show none, they came without them."""


def with_listed(stays: pl.DataFrame, procedures: pl.DataFrame, records: Records, value_sets: ValueSets) -> pl.DataFrame:
    """The stays, in order, with `_is_planned` by the Planned Readmission Algorithm, and `_has_excluded_diagnosis`."""
    principal = stays.select(pl.when(pl.col("_system").is_in(DIAGNOSES)).then(pl.format("{}:{}", "_system", "_code")))
    diagnosis = principal.to_series()
    is_in_icd = procedures["code"].str.extract("^(.*?):").is_in(PROCEDURES)
    records.log.note("Procedures in a system that CMS's lists do not know", int((~is_in_icd).sum()))
    procedures = procedures.filter(is_in_icd)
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
        _has_icd_procedure=pl.int_range(pl.len()).is_in(procedures["stay"].implode()),
    )


def check_lists_apply(stays: pl.DataFrame, records: Records) -> None:
    """Outcomes need both kinds of code. Without procedures, every planned operation is an unplanned return."""
    if not stays["_system"].is_in(DIAGNOSES).any():
        raise InputError("CMS's lists need each stay's principal diagnosis in ICD-10 or ICD-9. Add it to the records.")
    if stays["_has_icd_procedure"].any():
        return
    has_others = stays["_procedure_known"].count() > 0
    if has_others or stays.height >= SURE_TO_HAVE_PROCEDURES:
        found = "The stays' procedures are all in other systems" if has_others else "No stay has a procedure"
        raise InputError(
            f"CMS's lists need procedures in ICD-10-PCS or ICD-9-CM. {found}, so a planned operation would count as "
            "a readmission, and cancer surgery would be no index.",
            'Add them to the records. Or leave out cohort.rules and cohort.value_sets: cohort.outcome = "unplanned" '
            "then goes by your own `planned` column.",
        )
    records.log.note("No stay has a procedure, so only a diagnosis can make a return planned")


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
