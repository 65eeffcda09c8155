"""Whom to call today, and the risk that each patient who is still in hospital would have on going home."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from readmit.cohort.episodes import LONG_STAY_DAYS
from readmit.cohort.follow_up import last_day
from readmit.core.arrays import Array
from readmit.core.errors import InputError
from readmit.core.records import Records
from readmit.features.inputs import Inputs
from readmit.scoring.reasons import NOTABLE_NEWS, main_reasons
from readmit.scoring.saved import SavedModel
from readmit.scoring.score import Scores, score
from readmit.scoring.selection import at_home_on, narrowed, where
from readmit.scoring.whereabouts import Whereabouts, whereabouts_on

NO_REASON = "No single factor stands out"


class Why(NamedTuple):
    """A patient's main reasons, and what has raised their risk since yesterday, or since before a day in the ED."""

    reasons: list[str]
    news: list[str]


@dataclass(frozen=True)
class Worklist:
    """Everybody at home after a recent discharge, the highest risk first.

    This is the model's ranking, by one night's records alone. Whom to call is in the file that `worklist` writes.

    Attributes:
        table: `rank`, `patient_id`, `admit`, `discharge`, `days_home`, `site`, `disposition` and `row` in `scores`.
            `risk` is for the next horizon. `change` is its rise in the `days_since_listed`: one, or more after a day
            in the ED. Both are blank on the day of the discharge. One who is `not_coded_yet` may leave the model's
            cohort once the stay has its diagnosis.
        everybody: The `Whereabouts` of each patient in the records, scored or not.
        ineligible: The patients whose discharge `worklist.where` leaves out.
        written: How many of its rows went to a file.
    """

    scores: Scores
    as_of: date
    within_days: int
    table: pl.DataFrame
    everybody: pl.DataFrame
    ineligible: frozenset[str] = frozenset()
    written: int = 0
    _why: dict[int, Why] = field(default_factory=dict)
    _whereabouts: dict[str, Whereabouts | None] = field(default_factory=dict)

    @cached_property
    def since(self) -> date:
        """The earliest discharge that is recent."""
        return days_before(self.as_of, self.within_days)

    @property
    def horizon(self) -> float:
        return self.scores.saved.horizon

    @property
    def is_updated(self) -> bool:
        """Whether the risks use what has happened since the discharge."""
        return self.scores.saved.is_daily

    @property
    def risk_column(self) -> str:
        return f"risk_next_{self.horizon:g}"

    @cached_property
    def ranks(self) -> dict[str, int]:
        return dict(self.table["patient_id", "rank"].rows())

    @cached_property
    def in_ed(self) -> list[str]:
        """The recently discharged patients who were in the ED on the list's day, and were not admitted."""
        is_at_home = ~pl.col("is_in_hospital") & pl.col("died").is_null()
        visitors = self.everybody.filter(is_at_home, pl.col("discharge") >= self.since, ed_visit=self.as_of)
        return sorted(visitors["patient_id"])

    @cached_property
    def in_hospital(self) -> pl.DataFrame:
        """`patient_id`, `admit` and `site` of those whose stay has not ended. One over a year old is an error."""
        is_open = pl.col("discharge").is_null() & (pl.col("admitted") > days_before(self.as_of, LONG_STAY_DAYS))
        staying = self.everybody.filter("is_in_hospital", is_open, pl.col("died").is_null())
        return staying.select("patient_id", "admit", "site")

    def recent_or_away(self) -> list[str]:
        """The patients who were lately admitted or discharged, and all who are in hospital or have died."""
        is_recent = pl.max_horizontal("admitted", "discharged") >= self.since
        is_away = pl.col("is_in_hospital") | pl.col("died").is_not_null()
        return self.everybody.filter(is_recent | is_away)["patient_id"].to_list()

    def whereabouts(self, patient_ids: Collection[str]) -> dict[str, Whereabouts]:
        """The whereabouts of each of these patients who is in the records."""
        if new := [id for id in patient_ids if id not in self._whereabouts]:
            rows = self.everybody.filter(pl.col("patient_id").is_in(new)).rows()
            self._whereabouts.update(dict.fromkeys(new) | {row[0]: Whereabouts.of(row) for row in rows})
        return {id: found for id in patient_ids if (found := self._whereabouts[id])}

    def has_reasons_for(self, ranks: Iterable[int]) -> bool:
        return all(rank in self._why for rank in ranks)

    def why(self, ranks: Sequence[int]) -> list[Why]:
        """The reasons of the patients at these ranks. Each patient's are worked out only once."""
        if new := [rank for rank in ranks if rank not in self._why]:
            listed = self.table[[rank - 1 for rank in new]]
            every = self.scores.explained(listed["row"].to_list())
            for rank, reasons, days in zip(new, every, listed["days_since_listed"].fill_null(0), strict=True):
                news = [each for each in reasons if each.days_ago is not None and each.days_ago < days]
                notable = [str(each) for each in news if each.size >= NOTABLE_NEWS]
                self._why[rank] = Why(list(map(str, main_reasons(reasons))) or [NO_REASON], notable[:3])
        return [self._why[rank] for rank in ranks]

    def top(self, count: int) -> pl.DataFrame:
        return self.rows(range(1, min(count, self.table.height) + 1))

    def rows(self, ranks: Sequence[int]) -> pl.DataFrame:
        """What `readmit worklist` writes of these patients, but for their names and calls."""
        why = self.why(ranks)
        return self.table[pl.Series([rank - 1 for rank in ranks], dtype=pl.Int64)].select(
            "rank",
            "patient_id",
            "discharge",
            "days_home",
            pl.col("risk").alias(self.risk_column),
            reasons=pl.Series(["; ".join(each.reasons) for each in why], dtype=pl.String),
            site="site",
            as_of=pl.lit(self.as_of),
            change_since_yesterday="change",
            new_since_yesterday=pl.Series(["; ".join(each.news) or None for each in why], dtype=pl.String),
            risk_uses=pl.lit("records up to as_of" if self.is_updated else "records up to discharge"),
            disposition="disposition",
            model_id=pl.lit(self.scores.saved.id),
            **({} if self.scores.not_coded_yet is None else {"not_coded_yet": "not_coded_yet"}),
        )


def build_worklist(
    saved: SavedModel,
    records: Records,
    within_days: int,
    as_of: date | None = None,
    accept: Collection[str] = (),
    also: Collection[str] = (),
    is_a_replay: bool = False,
) -> Worklist:
    """Scores and ranks those who are at home after a recent discharge.

    Without `as_of`, this is today's list: it also leaves out anybody whose death is dated after the last stay.
    The patients in `also` are scored however long ago they left, as far as the model reaches.
    """
    day = as_of or last_day(records)
    is_asked_for = pl.col("patient_id").is_in(list(also)) & (pl.col("discharge") >= days_before(day, reach_of(saved)))
    is_wanted = (pl.col("discharge") >= days_before(day, within_days)) | is_asked_for
    scores = score(saved, records, as_of or "latest", narrowed(at_home_on(day, saved, records), is_wanted), accept)
    assert scores.cohort
    site = pl.col("site").replace(records.spellings.get("site", {}))
    table = scores.cohort.indexes.select("patient_id", "admit", "discharge", site, "disposition").hstack(_risks(scores))
    table = table.with_columns(not_coded_yet=False if scores.not_coded_yet is None else scores.not_coded_yet)
    order = np.argsort(-table["risk"].to_numpy().round(7), kind="stable")  # Ties keep the order of patient ids.
    table = table.with_row_index("row")[order].with_row_index("rank", 1)
    everybody = whereabouts_on(day, scores.cohort, records, is_a_replay)
    everybody = everybody.join(table["patient_id", "rank", "risk", "change", "not_coded_yet"], "patient_id", "left")
    return Worklist(scores, day, within_days, table, everybody)


def reach_of(saved: SavedModel) -> int:
    """The most days at home after which the model still sees a whole horizon ahead."""
    return max(int(saved.typical_curve.times[-1] - saved.horizon), 0)


def days_before(day: date, days: int) -> date:
    return day - timedelta(min(days, (day - date.min).days))


def _risks(scores: Scores) -> pl.DataFrame:
    """Each patient's risk, and its change since the last day before today that was not spent in the ED."""
    schema = {"days_home": pl.Int64, "risk": pl.Float64, "change": pl.Float64, "days_since_listed": pl.Int64}
    if not len(scores):
        return pl.DataFrame(schema=schema)
    saved, today = scores.saved, scores.features.for_models()
    risk, days_home = scores.curves.risk(saved.horizon), today.days_home
    if np.isnan(risk).any():
        raise InputError(
            f"The model's follow-up ends at day {scores.curves.times[-1]:g}, short of {scores.saved.horizon:g} days "
            f"after {days_home.max()} at home. Lower worklist.within_days, or train on longer follow-up."
        )
    before = _last_listed(today, saved)
    columns = [days_home, risk, risk - saved.model.predict_risk(today.after(before)), days_home - before]
    table = pl.DataFrame(dict(zip(schema, columns, strict=True)), schema)
    return table.with_columns(pl.when(pl.col("days_home") > 0).then(pl.col("change", "days_since_listed")))


def _last_listed(today: Inputs, saved: SavedModel) -> Array:
    """The days at home on the last day before today that was not spent in the ED."""
    timeline, days = today.coded, np.maximum(today.days_home - 1, 0)
    while saved.is_daily and (was_in_ed := timeline.in_ed_on(timeline.windows.discharge + days)).any():
        days = days - was_in_ed
    return days


def inpatients(worklist: Worklist, records: Records) -> pl.DataFrame:
    """The risk that each patient in hospital would have on going home today, the highest first.

    The columns are `patient_id`, `admit`, `site`, `risk` and `reasons`. One whom the model does not cover has no
    risk, and comes last.
    """
    saved, staying = worklist.scores.saved, worklist.in_hospital
    accepted = [change.name for change in worklist.scores.feed_changes]
    is_staying = pl.col("_still_in") & pl.col("patient_id").is_in(staying["patient_id"].implode())
    scores = score(saved, records, worklist.as_of, where(is_staying), accepted, inpatients=True)
    risks = scores.who.select(
        "patient_id",
        risk=pl.Series(scores.curves.risk(saved.horizon), dtype=pl.Float64),
        reasons=pl.Series(scores.reasons(), dtype=pl.List(pl.String)),
    )
    table = staying.join(risks, "patient_id", "left")
    return table.sort("risk", "patient_id", descending=[True, False], nulls_last=True)
