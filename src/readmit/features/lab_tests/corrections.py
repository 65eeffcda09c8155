"""Results that a later row corrects, confirms or cancels. The first stands until the day on which that was known."""

import polars as pl

SAME_RESULT = ["patient_id", "system", "code", "date", "minute"]
RANKS = {"preliminary": 0, "corrected": 2}
FINAL = 1
"""The rank of a final result, or of one without a status. A version replaces those of a lower rank."""
KNOWN_ON = pl.max_horizontal("date", "known")
IS_A_PERCENTAGE = pl.col("unit").eq_missing("%")
IS_A_RESULT = pl.col("status").ne_missing("cancelled") & pl.any_horizontal(pl.col("value", "word").is_not_null())
"""The other rows are there only for what they withdraw."""


def with_withdrawals(rows: pl.DataFrame) -> pl.DataFrame:
    """Returns the results, with the day from which each no longer stands as `withdrawn`. That is mostly blank."""
    if not rows["status"].count():
        return rows.with_columns(withdrawn=pl.lit(None, pl.Date))
    rows = rows.with_row_index("row")
    in_question = rows.join(rows.drop_nulls("status"), on=SAME_RESULT, how="semi", nulls_equal=True)
    versions = in_question.with_columns(
        known=KNOWN_ON,
        is_undated=pl.col("known").is_null(),
        rank=pl.col("status").cast(pl.String).replace_strict(RANKS, default=FINAL),
        is_cancelled=pl.col("status").eq_missing("cancelled"),
        is_a_percentage=IS_A_PERCENTAGE,
        is_alone=pl.len().over(*SAME_RESULT, IS_A_PERCENTAGE) == 1,
    )
    others = versions.drop("row").unique()
    pairs = versions.lazy().join(others.lazy(), on=SAME_RESULT, nulls_equal=True, suffix="_other")
    # One draw may give a percentage and a count under one name, and a correction of one leaves the other.
    # But a row that is the only one of its kind may be there to correct the unit.
    pairs = pairs.filter((pl.col("is_a_percentage") == pl.col("is_a_percentage_other")) | pl.col("is_alone_other"))
    withdrawals = pairs.filter(_cancels() | _replaces()).group_by("row").agg(withdrawn=pl.col("known_other").min())
    return rows.filter(IS_A_RESULT).join(withdrawals.collect(), on="row", how="left").drop("row")


def _replaces() -> pl.Expr:
    """Whether the other version of a pair replaces the first.

    Two final results are two measurements. Of two corrections or two preliminary results, the later one counts.
    """
    rank, other_rank = pl.col("rank"), pl.col("rank_other")
    is_newer = (other_rank == rank) & (rank != FINAL) & (pl.col("known_other") > pl.col("known"))
    return ~pl.col("is_cancelled_other") & ((other_rank > rank) | is_newer)


def _cancels() -> pl.Expr:
    """Whether the other version of a pair cancels the first.

    A cancelled row without a result may be a duplicate order, so it spares a final result that came with it.
    """
    repeats = pl.col("value").eq_missing(pl.col("value_other")) & pl.col("word").eq_missing(pl.col("word_other"))
    is_blank = pl.col("value_other").is_null() & pl.col("word_other").is_null()
    is_overtaken = (pl.col("rank") < FINAL) | (pl.col("known_other") > pl.col("known"))
    came_after = pl.col("is_undated_other") | (pl.col("known_other") >= pl.col("known"))
    return pl.col("is_cancelled_other") & came_after & (repeats | (is_blank & is_overtaken))
