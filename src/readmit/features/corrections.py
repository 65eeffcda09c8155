"""Results that a later row corrects, confirms or cancels. The first stands until the day on which that was known."""

import polars as pl

SAME_RESULT = ["patient_id", "system", "code", "date", "minute"]
RANKS = {"preliminary": 0, "corrected": 2}
FINAL = 1
KNOWN_ON = pl.max_horizontal("date", "known")
IS_A_SHARE = pl.col("unit").eq_missing("%")
IS_A_RESULT = pl.col("status").ne_missing("cancelled") & pl.any_horizontal(pl.col("value", "word").is_not_null())
"""The other rows are there only for what they withdraw."""


def with_withdrawals(rows: pl.DataFrame) -> pl.DataFrame:
    """The results, each with the day from which it no longer stands as `withdrawn`, which is mostly blank."""
    if not rows["status"].count():
        return rows.with_columns(withdrawn=pl.lit(None, pl.Date))
    rows = rows.with_row_index("row")
    in_question = rows.join(rows.drop_nulls("status"), on=SAME_RESULT, how="semi", nulls_equal=True)
    versions = in_question.with_columns(
        known=KNOWN_ON,
        is_undated=pl.col("known").is_null(),
        rank=pl.col("status").cast(pl.String).replace_strict(RANKS, default=FINAL),
        is_cancelled=pl.col("status").eq_missing("cancelled"),
        is_a_share=IS_A_SHARE,
        is_alone=pl.len().over(*SAME_RESULT, IS_A_SHARE) == 1,
    )
    later = versions.drop("row").unique()
    pairs = versions.lazy().join(later.lazy(), on=SAME_RESULT, nulls_equal=True, suffix="_other")
    # One draw may give a share and a count under one name. A row that is the only one of its kind may correct the unit.
    pairs = pairs.filter((pl.col("is_a_share") == pl.col("is_a_share_other")) | pl.col("is_alone_other"))
    withdrawals = pairs.filter(_cancels() | _replaces()).group_by("row").agg(withdrawn=pl.col("known_other").min())
    return rows.filter(IS_A_RESULT).join(withdrawals.collect(), on="row", how="left").drop("row")


def _replaces() -> pl.Expr:
    """Two final results are two measurements. Of two corrections or two preliminary results, the later counts."""
    rank, other_rank = pl.col("rank"), pl.col("rank_other")
    is_newer = (other_rank == rank) & (rank != FINAL) & (pl.col("known_other") > pl.col("known"))
    return ~pl.col("is_cancelled_other") & ((other_rank > rank) | is_newer)


def _cancels() -> pl.Expr:
    """A cancelled row without a result may be a duplicate order, so it spares a final result that came with it."""
    repeats = pl.col("value").eq_missing(pl.col("value_other")) & pl.col("word").eq_missing(pl.col("word_other"))
    is_blank = pl.col("value_other").is_null() & pl.col("word_other").is_null()
    is_overtaken = (pl.col("rank") < FINAL) | (pl.col("known_other") > pl.col("known"))
    came_after = pl.col("is_undated_other") | (pl.col("known_other") >= pl.col("known"))
    return pl.col("is_cancelled_other") & came_after & (repeats | (is_blank & is_overtaken))
