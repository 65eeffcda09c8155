"""The columns that say that a row was cancelled, or that another has taken its place."""

from typing import get_args

import polars as pl

from readmit.codes.dispositions import disposition_meaning
from readmit.codes.statuses import status_meaning
from readmit.core.settings import Status
from readmit.ingest.corrections import ENCOUNTER, outdated
from readmit.ingest.infer.drafts import Draft, Judge
from readmit.ingest.infer.findings import ALLOWED, CONTRADICTED, Evidence, Fit
from readmit.ingest.infer.headers import says
from readmit.ingest.infer.labels import is_yes_or_no, yes_or_no
from readmit.ingest.infer.profiles import Profile, is_worded
from readmit.ingest.parsing.files import FILE

FEW_ROWS, FEW_OF_THE_STAYS, FEW_STATUSES = 2, 0.01, 8


def choose_status(draft: Draft, also: Judge = lambda column: ALLOWED) -> None:
    """`also` has any other sign that a column is the status."""
    of_results = draft.section == "measurements"
    meaning = status_meaning(draft.given.statuses, of_results)

    def judged(column: Profile) -> Evidence:
        if says(column.header, "withdrawn"):
            return ALLOWED if is_yes_or_no(column) else Evidence(Fit.CONTRADICT, "it is no flag of yes and no")
        if not column.is_label:
            return CONTRADICTED
        changes = {meaning(level) for level in column.levels if is_worded(level)} & {"cancelled", "corrected"}
        statuses = set(map(meaning, column.levels))
        # A stay's row may have the status of its claim, its coding or its letter, in the very same words.
        may_be_anothers = draft.section == "admissions" and not says(column.header, "status")
        if changes and "final" in statuses and column.meanings(meaning).count() >= 0.9 * column.filled:
            return Evidence(Fit.SUGGEST if may_be_anothers else Fit.PROVE, "it holds statuses", 1)
        is_usually_unknown = is_worded(column.levels[0]) and not meaning(column.levels[0])
        if is_usually_unknown and says(column.header, "status") and column.distinct > 1:
            is_the_disposition = column.in_words(disposition_meaning([])) & {"home", "died"}
            return CONTRADICTED if is_the_disposition else Evidence(Fit.CONTRADICT, "its usual value is unknown")
        if (changes and column.distinct <= FEW_STATUSES) or (None not in statuses and {"final"} < statuses):
            return Evidence(Fit.SUGGEST, "it has a value for a row that is cancelled or corrected", 1)
        if draft.section == "admissions" and column.in_words(disposition_meaning([])) & {"home", "died"}:
            return CONTRADICTED
        if draft.section == "admissions" and not any(map(is_worded, column.levels)) and column.distinct > 3:
            return CONTRADICTED  # Codes under "Status" are more likely dispositions.
        is_constant = column.distinct == 1 and column.filled == draft.sample.rows
        return CONTRADICTED if is_constant and not meaning(column.levels[0]) else also(column)

    if not (column := draft.choose("status", judged, "status", "withdrawn")):
        return
    if says(column.header, "withdrawn") and is_yes_or_no(column) and not draft.given.statuses:
        yes, no = ("1", "Y", "yes", "true"), ("0", "N", "no", "false")
        draft.found["statuses"] = {
            each: "cancelled" if yes_or_no(each) else "final" for each in (*yes, *no, *column.levels)
        }
        return
    usual = next(iter(column.levels), "")
    if usual and not meaning(usual) and column.counts["count"][0] > 0.6 * column.filled:
        draft.found["statuses"] = {usual: "final"} | draft.given.statuses  # Whatever most rows have, they stand.
        meaning = status_meaning(draft.found["statuses"], of_results)
    draft.ask_meanings("statuses", column, meaning, get_args(Status))


def choose_version(draft: Draft, rows: pl.DataFrame) -> None:
    """Where rows of one encounter disagree, some column may say which is the latest. If not, the later row is."""
    if not (encounter := draft.columns.get("encounter_id")):
        return
    status = draft.columns.get("status")
    meaning = status_meaning(draft.found.get("statuses", draft.given.statuses), of_results=False)
    rows = rows.with_columns(
        patient_id="patient",
        encounter_id=encounter.cells,
        _is_stay="is_stay",
        status=status.meanings(meaning) if status else pl.lit(None, pl.String),
        version=pl.lit(None, pl.Int64),
        file=draft.sample.table.cells[FILE],
    ).cast({"admit": pl.Datetime, "discharge": pl.Datetime})
    contradicted = sum(map(_contradicted, rows.partition_by("file")))
    in_conflict = outdated(rows).alias("outdated").to_frame().select(pl.first().any().over(encounter.cells)).to_series()

    def judged(column: Profile) -> Evidence:
        is_numbered = column.is_number or column.cells.str.contains(r"(?i)^(v|ver|version|rev)[. ]*\d+$").all()
        if not (column.is_date or is_numbered or is_yes_or_no(column)):
            return CONTRADICTED
        return _as_version(column, encounter, in_conflict, rows) if contradicted else ALLOWED

    asked = len(draft.questions)
    is_settled = draft.choose("version", judged) or "version" in draft.given.columns or len(draft.questions) > asked
    if not is_settled and contradicted > max(FEW_ROWS, FEW_OF_THE_STAYS * rows.filter("is_stay").height):
        text = (
            f"{contradicted:,} rows give other dates or another disposition than a later row with the same "
            f"'{encounter.header}'. Which column says which is the latest? With none, the later row stands."
        )
        choices = [column for column in draft.free if judged(column).fit]
        examples = tuple(column.example() for column in choices)
        draft.ask("columns.version", text, [*(column.header for column in choices), ""], examples=examples)


def _contradicted(rows: pl.DataFrame) -> int:
    """The outdated rows, but for those that only end sooner: as parts of one stay they would come to the same."""
    rows = rows.filter(~pl.col("status").eq_missing("cancelled").any().over(ENCOUNTER))  # Their status says it.
    rows = rows.with_columns(outdated=outdated(rows))
    admit, discharge = (pl.col(name).filter(~pl.col("outdated")) for name in ("admit", "discharge"))
    ends_sooner = (pl.col("admit") == admit.min().over(ENCOUNTER)) & (
        pl.col("discharge") < discharge.max().over(ENCOUNTER)
    )
    return rows.filter("outdated", ~ends_sooner.fill_null(False)).height


def _as_version(column: Profile, encounter: Profile, in_conflict: pl.Series, stays: pl.DataFrame) -> Evidence:
    """It differs within each encounter that is in conflict. Elsewhere it is one number, or a time after the stay."""
    rows = pl.DataFrame({"encounter": encounter.cells, "value": column.cells})
    differs = rows.filter(in_conflict).group_by("encounter").agg(pl.col("value").n_unique() > 1)["value"]
    if differs.sum() < 0.9 * differs.len():
        return ALLOWED
    elsewhere, discharge = column.among(~in_conflict & stays["is_stay"]), stays["discharge"]
    if column.is_date:
        fits = (column.days >= discharge.dt.date()).sum() >= 0.9 * min(column.filled, discharge.count())
    else:
        fits = bool(elsewhere.filled) and elsewhere.counts["count"][0] >= 0.7 * elsewhere.filled
    return Evidence(Fit.SUGGEST, "it tells the rows of one encounter apart") if fits else ALLOWED
