"""Which columns are the ids of patients and of encounters, and which columns of other tables refer to them."""

from collections.abc import Sequence
from functools import cache

import polars as pl

from readmit.core.errors import InputError
from readmit.core.values import normalise_name
from readmit.ingest.identifying import PERSONAL_WORDS, mostly_personal
from readmit.ingest.infer.columns.codes import as_diagnoses
from readmit.ingest.infer.drafts import Draft, Judge
from readmit.ingest.infer.findings import ALLOWED, CONTRADICTED, Evidence, Fit
from readmit.ingest.infer.headers import ID, PATIENT, has_any, says
from readmit.ingest.infer.profiles import ENOUGH_ROWS, Profile, is_fixed_for
from readmit.ingest.infer.samples import Sample
from readmit.ingest.parsing.parts import FILE

SOON_DAYS, SHORTEST_ID = 30, 6
SAME_ID = pl.col("id") == pl.col("id").shift()
DAYS_AT_HOME = (pl.col("admit") - pl.col("discharge").shift()).dt.total_days()


def judge_of_patient_ids(dates: pl.DataFrame, sample: Sample, other_tables: Sequence[Sample]) -> Judge:
    """Return the judge of the patient's id.

    Where one id joins people whom another keeps apart, as an enterprise's id joins each site's, that is a question.
    """
    evidence = cache(lambda column: _as_patient_id(column, dates, sample, other_tables))

    def joins(wider: Profile, narrower: Profile) -> bool:
        is_an_id = len(wider.levels[0]) >= SHORTEST_ID or has_any(wider.header, ID | PATIENT)  # An age is neither.
        return is_an_id and wider.distinct < 0.97 * narrower.distinct and is_fixed_for(wider.cells, narrower.cells)

    def judged(column: Profile) -> Evidence:
        rivals = [each for each in sample.columns.values() if evidence(each).fit >= Fit.SUGGEST]
        if column in rivals and any(joins(column, each) or joins(each, column) for each in rivals):
            return Evidence(Fit.SUGGEST, f"by it there are {column.distinct:,} patients", doubted=True)
        return evidence(column)

    return judged


def refuse_ids_of_several_sites(draft: Draft, patient: Profile) -> None:
    """Raise `InputError` if an id would join strangers. It then has one sex or birth only within each site or file."""
    if "patient_id" in draft.given.columns:
        return
    traits = [each for each in draft.sample.columns.values() if says(each.header, "sex", "birth_date")]
    places = {"file": draft.sample.table.cells[FILE].cast(pl.String)}
    if "site" in draft.columns:
        places["site"] = draft.columns["site"].cells
    for name, place in places.items():
        rows = pl.DataFrame({"id": patient.cells, "place": place})
        in_several = rows.select(pl.col("place").n_unique().over("id") > 1).to_series()
        if patient.in_rows(in_several).distinct < ENOUGH_ROWS:
            continue
        for trait in traits:
            cells = trait.days if trait.is_date else trait.cells.str.to_lowercase()
            is_spelt_alike = trait.is_date or cells.drop_nulls().n_unique() <= 2
            is_fixed_within = is_fixed_for(trait.cells, place + " " + patient.cells)
            is_fixed_across = is_fixed_for(cells.filter(in_several), patient.cells.filter(in_several))
            if is_spelt_alike and is_fixed_within and not is_fixed_across:
                raise InputError(
                    f"In {draft.sample.name}, one '{patient.header}' is different people from {name} to {name}: they "
                    f"differ in '{trait.header}'. Export an id that is unique across them, as with the site before it. "
                    f'If they are the same people, set admissions.columns.patient_id = "{patient.header}".'
                )


def _as_patient_id(column: Profile, dates: pl.DataFrame, sample: Sample, other_tables: Sequence[Sample]) -> Evidence:
    """Judge a column as the patient's id, which repeats, though its stays rarely overlap.

    A number that repeats by chance is like that too. But its stays follow each other no sooner than chance has it, it
    has no one birth date or sex, and it is in no other table. `dates` has each row's `admit` and `discharge`.
    """
    if column.is_date or column.filled < 0.9 * sample.rows:
        return CONTRADICTED
    stays = dates.with_columns(id=column.cells).filter(pl.col("discharge") > pl.col("admit")).drop_nulls()
    stays = stays.unique(["id", "admit"]).sort("id", "admit")
    days_at_home = stays.select(DAYS_AT_HOME.filter(SAME_ID)).to_series()
    overlaps, returns = int((days_at_home < 0).sum()), int((days_at_home > 1).sum())
    if overlaps > max(10, returns):
        return Evidence(Fit.CONTRADICT, "most of the stays under one of its values overlap")
    referring = [other for other in other_tables if column.is_id and reference_to(column, other, sample)]
    is_id = column.is_id and stays["id"].n_unique() >= 0.2 * stays.height and sample.rows >= ENOUGH_ROWS
    if not is_id or returns < max(2, 0.01 * stays.height) or _is_something_else(column):
        return ALLOWED._replace(weight=len(referring) + column.is_id)
    proofs = [f"{other.name} refers to it" for other in referring]
    traits = [each for each in sample.columns.values() if _goes_with(each, column)]
    proofs += [f"each of its values has one {trait.header}" for trait in traits]
    if _come_back_sooner(stays, days_at_home):
        proofs.append("its stays follow each other sooner than chance has it")
    reason = "it repeats, its stays rarely overlap"
    if proofs:
        return Evidence(Fit.PROVE, f"{reason}, and {proofs[0]}", len(referring) + 1)
    return Evidence(Fit.SUGGEST, reason, len(referring) + 1)


def as_encounter_id(
    column: Profile, patient: Profile, dates: pl.DataFrame, sample: Sample, other_tables: Sequence[Sample]
) -> Evidence:
    """Judge a column as the encounter's id.

    It tells a patient's encounters apart, but repeats where one has several rows.
    """
    if not column.is_id:
        return CONTRADICTED if sample.rows >= ENOUGH_ROWS else ALLOWED
    rows = dates.with_columns(id=patient.cells, encounter=column.cells).sort("id", "admit")
    apart = rows.select((pl.col("encounter") != pl.col("encounter").shift()).filter(SAME_ID & (DAYS_AT_HOME > 1)))
    if apart.height >= 5 and apart.to_series().sum() < 0.7 * apart.height:
        return CONTRADICTED
    if column.distinct < 0.5 * rows.select("id", "admit").n_unique():
        return ALLOWED
    if referring := [other for other in other_tables if reference_to(column, other, sample)]:
        reason = f"it differs between a patient's stays, and {referring[0].name} refers to it"
        return Evidence(Fit.PROVE, reason, len(referring))
    repeats = column.filled - column.distinct
    if repeats >= 3 and apart.height >= 5 and is_fixed_for(patient.cells, column.cells):
        return Evidence(Fit.PROVE, "it differs between a patient's stays, and repeats only within one")
    in_step = rows.select(pl.corr(pl.col("encounter").cast(pl.Int64, strict=False), "admit", method="spearman")).item()
    is_serial = column.distinct >= max(ENOUGH_ROWS, 0.95 * column.filled) and len(column.levels[0]) >= SHORTEST_ID
    if is_serial and in_step is not None and in_step > 0.99:
        return Evidence(Fit.PROVE, "it counts up with the dates of admission", weight=-1)
    return ALLOWED


def as_reference(column: Profile, key: Profile, has_another_key: bool = False) -> Evidence:
    """Judge whether a column has the values of another table's `key`.

    Where ids count up from 1, any small number is among them. A column must then reach as high as they do.
    """
    shared = column.shared_with(key)
    if shared.is_empty():  # Without another key, the converter shows how the two are spelt.
        return CONTRADICTED if has_another_key or not column.is_id else ALLOWED
    share = shared.len() / min(column.distinct, key.distinct)
    counts_up = key.counts["level"].is_in(["1", "2", "3"]).any()
    if counts_up:
        is_proved = shared.len() >= 0.9 * column.distinct and _highest(shared) >= 0.8 * _highest(key.counts["level"])
    else:
        is_proved = share >= 0.5 and column.is_id
    if not is_proved or shared.len() < 10:
        return ALLOWED._replace(weight=share)
    is_a_row_number = counts_up and column.distinct == column.filled
    return Evidence(Fit.PROVE, f"its values are those of '{key.header}'", share - is_a_row_number)


def reference_to(key: Profile, child: Sample, parent: Sample) -> Profile | None:
    """Return the column of `child` that has the parent's `key`. One named like another of the parent's cannot."""
    other_headers = parent.layout - {normalise_name(key.header), "id"}
    ids = [each for each in child.columns.values() if normalise_name(each.header) not in other_headers and each.is_id]
    evidence = {column: as_reference(column, key) for column in ids}
    proved = [column for column in ids if evidence[column].fit == Fit.PROVE]
    return max(proved, key=lambda column: evidence[column].weight, default=None)


def _highest(ids: pl.Series) -> int:
    return int(ids.cast(pl.Int64, strict=False).fill_null(0).to_numpy().max(initial=0))


def _is_something_else(column: Profile) -> bool:
    """Return whether it holds phone numbers, postcodes or diagnoses, which also repeat within a patient."""
    if says(column.header, "patient_id"):
        return False
    is_personal = has_any(column.header, PERSONAL_WORDS)
    is_personal |= not column.levels[0].isdecimal() and mostly_personal(pl.Series(column.levels))
    return is_personal or as_diagnoses(column).fit == Fit.PROVE


def _goes_with(column: Profile, id: Profile) -> bool:
    """Return whether each id has one value of the column, as of a birth date, though random rows often differ."""
    if not (column.is_date or column.is_label) or column.filled < 0.9 * id.filled or id.filled - id.distinct < 20:
        return False
    return column.counts["count"][0] < 0.7 * column.filled and is_fixed_for(column.cells, id.cells)


def _come_back_sooner(stays: pl.DataFrame, days_at_home: pl.Series) -> bool:
    """Return whether returns within a month are far commoner than when the ids are dealt to the stays at random."""
    dealt = stays.with_columns(pl.col("id").shuffle(seed=0)).sort("id", "admit")
    by_chance = dealt.select(DAYS_AT_HOME.filter(SAME_ID).is_between(2, SOON_DAYS).sum()).item()
    return days_at_home.is_between(2, SOON_DAYS).sum() > 2 * by_chance + 10
