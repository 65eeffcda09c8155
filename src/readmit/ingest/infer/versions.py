"""The column that says which of an encounter's rows is the latest."""

import polars as pl

from readmit.codes.statuses import status_meaning
from readmit.ingest.corrections import ENCOUNTER, LONGEST_CORRECTION, outdated
from readmit.ingest.infer.drafts import Draft
from readmit.ingest.infer.findings import ALLOWED, CONTRADICTED, Evidence, Fit
from readmit.ingest.infer.headers import says
from readmit.ingest.infer.labels import is_yes_or_no
from readmit.ingest.infer.profiles import Profile
from readmit.ingest.parsing.files import FILE

FEW_ROWS, FEW_OF_THE_STAYS = 2, 0.01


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
        if column.is_date and says(column.header, "version") and _has_stays_apart(rows):
            words = "of two stays with one id that do not overlap, it would keep only the one updated last"
            return Evidence(Fit.SUGGEST, words, doubted=True)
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


def _has_stays_apart(rows: pl.DataFrame) -> bool:
    """Either the dates of one were corrected, or an account's number was used again."""
    repeated = rows.filter("is_stay", pl.col("encounter_id").is_not_null(), pl.struct(ENCOUNTER).is_duplicated())
    gap = pl.col("admit") - pl.col("discharge").shift().over(ENCOUNTER)
    return not repeated.sort("admit").filter(gap > pl.duration(days=1), gap <= LONGEST_CORRECTION).is_empty()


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
