"""Each stay's procedures, and what CMS's lists make of them: whether it was planned, and whether it can be an index."""

import polars as pl

from readmit.core import values
from readmit.core.errors import InputError
from readmit.core.records import ADMIT, DISCHARGE, EVENTS, PRINCIPAL_DIAGNOSIS, Records
from readmit.core.value_sets import DIAGNOSES, PROCEDURES, Name, ValueSets

SURE_TO_HAVE_PROCEDURES = 200
"""Among so many stays, some had a procedure. If the records show none, they came without them."""

IS_WITHIN_STAY = pl.col("date").is_between("first", "last")


def with_procedures(stays: pl.DataFrame, records: Records) -> pl.DataFrame:
    """Adds `_procedure_known`, the day on which a stay's first procedure was known, and what any CMS lists say.

    Only those lists and the HOSPITAL score, which needs measurements, are worth a search of the events.
    """
    value_sets = records.schema.value_sets
    if value_sets is None and records.measurements is None:
        return stays.with_columns(_procedure_known=pl.lit(None, pl.Date))
    procedures = _procedures_of(stays, records.events)
    stays = stays.with_columns(_procedure_known=_first_known(procedures, stays.height))
    return _with_cms_lists(stays, procedures, records, value_sets) if value_sets else stays


def _procedures_of(stays: pl.DataFrame, events: pl.LazyFrame | None) -> pl.DataFrame:
    """Returns a row for each procedure: the row number of its `stay`, its `code`, and the day it was `known`.

    A stay has the procedures on its row, those under its encounter id whatever their date, and the others that are
    dated within it.
    """
    spans = _spans(stays)
    on_rows = spans.select("stay", "patient_id", date="last", known="last", code=pl.col("_procedures").str.split(" "))
    on_rows = on_rows.explode("code").drop_nulls()
    recorded = _recorded(EVENTS.to_frame().lazy() if events is None else events)
    under_an_id = _under_an_id(recorded, spans)
    others = recorded.join(under_an_id, on="event", how="anti")
    others = others.join(on_rows, on=["patient_id", "date", "code"], how="anti")  # Codes on a row are events too.
    dated_within = _dated_within(others, spans)
    return pl.concat(each.select("stay", "code", "known") for each in (on_rows, under_an_id, dated_within))


def _spans(stays: pl.DataFrame) -> pl.DataFrame:
    """Gives each stay's `first` and `last` day. A patient's latest stay, if it has not ended, goes on for a year."""
    goes_on = (ADMIT.max().over("patient_id") == ADMIT) & DISCHARGE.is_null()
    last = pl.when(goes_on).then(ADMIT.dt.offset_by("1y")).otherwise(pl.coalesce(DISCHARGE, ADMIT))
    return stays.select(
        "patient_id", "encounter_id", "_procedures", stay=pl.int_range(pl.len()), first=ADMIT, last=last
    )


def _recorded(events: pl.LazyFrame) -> pl.DataFrame:
    """Returns the events that are procedures, numbered as `event`."""
    code, known = pl.col("procedure").cast(pl.String), pl.max_horizontal("date", "known")
    procedures = events.drop_nulls("procedure").select("patient_id", "encounter_id", "date", code=code, known=known)
    return procedures.collect(engine="streaming").with_row_index("event")


def _under_an_id(procedures: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """Pairs procedures with stays by id. Where stays share one, as interim bills do, the date chooses if it can."""
    pairs = procedures.join(spans, on=["patient_id", "encounter_id"])
    is_within_none = ~IS_WITHIN_STAY.any().over("event")
    return pairs.filter(IS_WITHIN_STAY | is_within_none)


def _dated_within(procedures: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """Pairs procedures with stays by date. A day that two stays share is the earlier one's."""
    pairs = procedures.lazy().join(spans.lazy(), on="patient_id").filter(IS_WITHIN_STAY).collect(engine="streaming")
    return pairs.sort("first", "stay").unique("event", keep="first")


def _first_known(procedures: pl.DataFrame, stays: int) -> pl.Series:
    """Returns, for each of so many stays, the day on which a procedure of it was first known."""
    earliest = procedures.group_by("stay").agg(pl.col("known").min())
    every_stay = pl.select(stay=pl.int_range(stays))
    return every_stay.join(earliest, on="stay", how="left", maintain_order="left")["known"]


def _with_cms_lists(
    stays: pl.DataFrame, procedures: pl.DataFrame, records: Records, value_sets: ValueSets
) -> pl.DataFrame:
    """Adds `_is_planned`, by the Planned Readmission Algorithm, `_has_excluded_diagnosis` and `_has_icd_procedure`."""
    principal = pl.when(pl.col("_system").is_in(DIAGNOSES)).then(PRINCIPAL_DIAGNOSIS)
    diagnosis = stays.select(principal).to_series()
    is_in_icd = _systems_of(procedures["code"]).is_in(PROCEDURES)
    records.log.note("Procedures in a system that CMS's lists do not know", int((~is_in_icd).sum()))
    procedures = procedures.filter(is_in_icd)
    _check_maps(pl.concat([diagnosis.drop_nulls(), procedures["code"]]), records, value_sets)

    def is_on(name: Name, codes: pl.Series) -> pl.Series:
        return values.per_value(codes, lambda code: value_sets.has(name, code), pl.Boolean).fill_null(False)

    def has_any(some_procedures: pl.DataFrame) -> pl.Expr:
        return pl.int_range(pl.len()).is_in(some_procedures["stay"].implode())

    def has_procedure(name: Name) -> pl.Expr:
        return has_any(procedures.filter(is_on(name, procedures["code"])))

    always_planned = has_procedure("always_planned_procedures") | is_on("always_planned_diagnoses", diagnosis)
    planned_and_not_acute = has_procedure("potentially_planned_procedures") & ~is_on("acute_diagnoses", diagnosis)
    cancer_without_surgery = ~has_procedure("surgical_procedures") & is_on("excluded_cancer", diagnosis)
    return stays.with_columns(
        _is_planned=always_planned | planned_and_not_acute,
        _has_excluded_diagnosis=cancer_without_surgery | is_on("excluded_other", diagnosis),
        _has_icd_procedure=has_any(procedures),
    )


def _check_maps(codes: pl.Series, records: Records, value_sets: ValueSets) -> None:
    """Refuses codes of a system that has no CCS map, and notes the codes that their map lacks."""
    systems = set(_systems_of(codes.unique()))
    without_a_map = systems - value_sets.categories.keys()
    if without_a_map:
        raise InputError(
            f"The stays have {min(without_a_map)} codes, and CMS's lists came without the CCS map for those.",
            "Add it to the folder in cohort.value_sets. docs/cms.md says where to get it.",
        )
    is_mapped = values.per_value(codes, lambda code: code in value_sets.category_of, pl.Boolean)
    records.log.note(
        "Principal diagnoses and procedures that are in no CCS map, and so have no category", int((~is_mapped).sum())
    )
    if "icd9" in systems:
        records.log.note(
            "CMS lists injuries, complications and acute heart failure by ICD-10 code alone, so too many ICD-9 returns "
            "will look planned"
        )


def _systems_of(codes: pl.Series) -> pl.Series:
    return codes.str.extract("^(.*?):")


def check_lists_apply(stays: pl.DataFrame, records: Records) -> None:
    """Refuses records that lack the codes that CMS's lists need. Every planned operation would look unplanned."""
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
