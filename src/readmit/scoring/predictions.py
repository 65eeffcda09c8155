"""What `readmit predict` writes, and the API answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
import polars as pl

from readmit.cohort.attrition import attrition
from readmit.cohort.outcomes import in_index_period
from readmit.core.arrays import DIED
from readmit.core.curves import Curves, HorizonRisks
from readmit.core.errors import InputError
from readmit.core.records import Records
from readmit.core.settings import CohortSettings
from readmit.scoring.saved import SavedModel
from readmit.scoring.score import Scores, score
from readmit.scoring.selection import Selection, at_home_on, every_discharge, narrowed

QUANTILES = {"q25_days": 0.25, "median_days": 0.5, "q75_days": 0.75}
NOTHING_TO_SCORE = (
    "These records hold no discharge to score: every stay is open, ended in death, or is outside the model's cohort."
)


@dataclass(frozen=True)
class Question:
    """Whose risks are wanted, and from when.

    Attributes:
        as_of: For the patients at home on that day, from that day. Otherwise for every discharge, from then.
        since: Only discharges from that day on.
        inpatients: Also those who are in hospital, as if they left that day.
        period: Its `index_from` and `index_to` narrow the discharges too.
    """

    as_of: date | None = None
    since: date | None = None
    inpatients: bool = False
    period: CohortSettings = CohortSettings()  # noqa: RUF009

    def selection(self, saved: SavedModel, records: Records) -> Selection:
        select = at_home_on(self.as_of, saved, records) if self.as_of else every_discharge
        return narrowed(select, in_index_period(self.period) & (pl.col("discharge") >= (self.since or date.min)))


@dataclass(frozen=True)
class Predictions:
    """The scores as users are given them."""

    scores: Scores

    def __len__(self) -> int:
        return len(self.scores)

    def curves(self) -> Curves:
        """The curves, or only their risks at the horizon if the model has learnt nothing of other days."""
        saved, curves = self.scores.saved, self.scores.curves
        return HorizonRisks.of(curves, saved.horizon) if saved.schema.is_yes_no else curves

    def table(self, horizons: Sequence[float] = (), reasons: bool = False) -> pl.DataFrame:
        scores, days = self.scores, horizons or [self.scores.saved.horizon]
        curves, none = self.curves(), np.zeros(len(self), int)
        columns = {f"risk_{day:g}": curves.risk(day) for day in days}
        out_of_reach = int(np.isnan(list(columns.values())).any(axis=0).sum())
        scores.log.note("Risks left blank, as they lie beyond the training data's follow-up", out_of_reach)
        if DIED in curves.causes:
            columns |= {f"death_{day:g}": curves.death(day) for day in days}
        if not scores.saved.schema.is_yes_no:
            columns |= {name: curves.quantile(share).round(1) for name, share in QUANTILES.items()}
        columns["blank_inputs"] = sum(scores.blank.values(), none)
        columns["unseen_inputs"] = sum(scores.unseen.values(), none)
        table = scores.who.hstack(pl.DataFrame(columns, nan_to_null=True))
        if reasons:
            table = table.with_columns(reasons=pl.Series(map("; ".join, scores.reasons()), dtype=pl.String))
        return table.with_columns(*self._for_writing_back(), model_id=pl.lit(scores.saved.id))

    def _for_writing_back(self) -> list[pl.Series]:
        """The columns by which a record system can file each risk."""
        cohort, day = self.scores.cohort, self.scores.as_of
        if cohort is None:
            return []
        columns = [cohort.indexes["encounter_id"]] if cohort.stays["encounter_id"].count() else []
        as_of = pl.repeat(day, len(self), eager=True) if day else cohort.indexes["discharge"]
        columns.append(as_of.alias("as_of"))
        if (not_coded_yet := self.scores.not_coded_yet) is not None:
            columns.append(not_coded_yet)
        return columns


def predictions_for(question: Question, saved: SavedModel, records: Records, accept: Sequence[str] = ()) -> Predictions:
    """A question about a day or a period may have nobody for an answer. Records without any discharge are refused."""
    as_of: date | Literal["latest"] | None = question.as_of or ("latest" if question.inpatients else None)
    scores = score(saved, records, as_of, question.selection(saved, records), accept, inpatients=question.inpatients)
    if not len(scores) and not (question.as_of or question.since):
        in_period = question.period.index_from or question.period.index_to
        raise InputError("No discharge is between cohort.index_from and index_to." if in_period else NOTHING_TO_SCORE)
    _note_unscored(scores)
    if question.as_of and not saved.is_daily:
        scores.log.note("This model has no daily update: its risks allow for the days at home, and for nothing since")
    return Predictions(scores if scores.as_of == question.as_of else scores.on(question.as_of))


def _note_unscored(scores: Scores) -> None:
    if scores.cohort and len(scores) < scores.cohort.stays.height:
        for step in attrition(scores.cohort, rows_set_aside=0):
            scores.log.note(f"Not scored ({step.text.lower()})", step.removed or 0)
