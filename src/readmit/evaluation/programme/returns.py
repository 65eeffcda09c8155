"""The case list of returns, for a quality office to review."""

from datetime import date

import polars as pl

from readmit.care.calls import OUTCOMES
from readmit.care.rules import passing
from readmit.care.store.history import TeamWork
from readmit.codes.titles import title
from readmit.cohort import Cohort
from readmit.core.records import PRINCIPAL_DIAGNOSIS, Records
from readmit.core.settings import Study
from readmit.core.settings_layers import Layer
from readmit.evaluation.programme.discharges import calls_by_row, followed_cohort, match_to_stays
from readmit.features.fitting import fit_spec
from readmit.training.saving import where_for_scoring


def returning_cohort(records: Records, study: Study, asked: Layer | None) -> Cohort:
    """Return the discharges whose returns are reviewed. A period in `cohort.where` is training's, and is ignored."""
    cohort = followed_cohort(records, study, asked)
    where = where_for_scoring(study.cohort.where, records.schema)
    if not where:
        return cohort
    return passing(where, records, cohort, fit_spec(records, study.features), "cohort.where")


def returns_of(cohort: Cohort, records: Records, within_days: float, since: date | None) -> pl.DataFrame:
    """List each admission within so many days of an index discharge, planned or not, the latest first.

    Of a return with transfers, the id, site and diagnosis are those of its first stay, which say why the patient came.
    """
    site = pl.col("site").replace(records.spellings.get("site", {}))
    is_planned = cohort.planned_column
    first_stays = cohort.stays.drop_nulls("_episode").unique("_episode", keep="first")
    came_with = first_stays.select(
        "_episode", return_encounter_id="encounter_id", return_site=site, after=PRINCIPAL_DIAGNOSIS
    )
    episodes = cohort.episodes.join(came_with, "_episode")
    later = episodes.select(
        "patient_id",
        pl.col("_episode") - 1,  # A return is joined to the episode before it.
        *came_with.columns[1:],
        planned=is_planned,
        return_admit="admit",
        return_discharge="discharge",
    )
    indexes = cohort.indexes.select(
        "patient_id", "_episode", "encounter_id", "admit", "discharge", site, before=PRINCIPAL_DIAGNOSIS
    )
    pairs = indexes.join(later.cast({"_episode": indexes["_episode"].dtype}), ["patient_id", "_episode"])
    pairs = pairs.with_columns(days=(pl.col("return_admit") - pl.col("discharge")).dt.total_days())
    end = cohort.end.day if cohort.end else date.max  # A later admission is only booked.
    pairs = pairs.filter(pl.col("days") <= within_days, pl.col("return_admit").is_between(since or date.min, end))
    diagnoses = pl.concat([pairs["before"], pairs["after"]]).drop_nulls().unique()
    titles = {each: title(each, records.titles) for each in diagnoses}

    def code(column: str) -> pl.Expr:
        return pl.col(column).str.replace("^.*?:", "")

    return pairs.sort("return_admit", "patient_id", descending=[True, False]).select(
        "patient_id",
        "days",
        "planned",
        index_encounter_id="encounter_id",
        index_admit="admit",
        index_discharge="discharge",
        index_site="site",
        index_diagnosis=code("before"),
        index_diagnosis_title=pl.col("before").replace(titles),
        return_encounter_id="return_encounter_id",
        return_admit="return_admit",
        return_discharge="return_discharge",
        return_site="return_site",
        return_diagnosis=code("after"),
        return_diagnosis_title=pl.col("after").replace(titles),
    )


def with_risks_and_calls(returns: pl.DataFrame, cohort: Cohort, scores: pl.DataFrame, work: TeamWork) -> pl.DataFrame:
    """Add to each return the last risk that was recorded before it, and the calls."""
    stays = cohort.episodes.drop_nulls("discharge").select("patient_id", "admit", "discharge", next_admit="_next_admit")
    stays = stays.with_row_index("row")
    indexes = stays.select("row", "patient_id", index_admit="admit", index_discharge="discharge")
    key = ["patient_id", "index_admit", "index_discharge"]
    returns = returns.join(indexes.unique(key, keep="first"), key)
    before = match_to_stays(scores, stays).join(stays["row", "next_admit"], "row", maintain_order="left")
    last = before.filter(pl.col("day") <= pl.col("next_admit")).unique("row", keep="last")
    in_words = pl.format("{}: {} ({})", "day", pl.col("outcome").replace(OUTCOMES), "user")
    called = calls_by_row(work, stays).group_by("row").agg(attempts=pl.len(), calls=in_words.str.join("; "))
    returns = returns.join(last.select("row", last_risk="risk", last_risk_on="day"), "row", "left")
    returns = returns.join(called, "row", "left")
    is_kept = pl.col("index_discharge") >= work.kept_from  # The attempts for a pruned discharge are not known.
    returns = returns.with_columns(attempts=pl.when(is_kept).then(pl.col("attempts").fill_null(0))).drop("row")
    return returns.sort("return_admit", "patient_id", descending=[True, False])
