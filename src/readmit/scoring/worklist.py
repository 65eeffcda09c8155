"""Whom to call today."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl

from readmit.cohort.follow_up import last_day
from readmit.core.errors import InputError
from readmit.core.records import Records
from readmit.scoring.saved import SavedModel
from readmit.scoring.score import Scores, score
from readmit.scoring.selection import at_home

NO_REASON = "No single factor stands out"


@dataclass(frozen=True)
class Worklist:
    """Everybody at home after a recent discharge, the highest risk first.

    `table` has `rank`, `patient_id`, `discharge`, `days_home`, `risk` (for the next horizon), `site`, and each one's
    `row` in `scores`.
    """

    scores: Scores
    as_of: date
    within_days: int
    table: pl.DataFrame

    @property
    def horizon(self) -> float:
        return self.scores.saved.horizon

    def reasons(self, ranks: Collection[int]) -> list[list[str]]:
        rows = [self.table["row"][rank - 1] for rank in ranks]
        return [reasons or [NO_REASON] for reasons in self.scores.reasons(rows)]

    def top(self, count: int) -> pl.DataFrame:
        """What `readmit worklist` writes."""
        table = self.table.head(count)
        return table.select(
            "rank",
            "patient_id",
            "discharge",
            "days_home",
            pl.col("risk").alias(f"risk_next_{self.horizon:g}"),
            reasons=pl.Series(["; ".join(each) for each in self.reasons(table["rank"].to_list())], dtype=pl.String),
            site="site",
            as_of=pl.lit(self.as_of),
        )


def build_worklist(
    saved: SavedModel, records: Records, within_days: int, as_of: date | None = None, accept: Collection[str] = ()
) -> Worklist:
    """Without `as_of`, this is today's list: it also leaves out anybody whose death is dated after the last stay."""
    day = as_of or last_day(records.admissions)
    since = day - timedelta(min(within_days, (day - date.min).days))
    scores = score(saved, records, as_of or "latest", at_home(since), accept)
    assert scores.cohort
    days_home = (day - scores.who["discharge"]).dt.total_days()
    risk = risk_ahead(scores, days_home.to_numpy())
    table = scores.who.with_columns(days_home=days_home, risk=risk, site=scores.cohort.indexes["site"])
    order = np.argsort(-risk.round(7), kind="stable")  # Ties keep the cohort's order, which is by patient id.
    return Worklist(scores, day, within_days, table.with_row_index("row")[order].with_row_index("rank", 1))


def risk_ahead(scores: Scores, days_home: np.ndarray) -> np.ndarray:
    """Each row's risk over the next horizon, given that its patient has been at home for so many days."""
    curves, horizon = scores.curves, scores.saved.horizon
    if not len(curves):
        return np.zeros(0)
    if days_home.max() + horizon > curves.times[-1]:
        raise InputError(
            f"The model's follow-up ends at day {curves.times[-1]:g}, short of {horizon:g} days after "
            f"{days_home.max()} at home. Lower worklist.within_days, or train on longer follow-up."
        )
    return curves.given_home(days_home).risk_each(days_home + horizon)
