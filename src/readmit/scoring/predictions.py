"""What `readmit predict` writes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from readmit.cohort.attrition import attrition
from readmit.cohort.outcomes import in_index_period
from readmit.core.arrays import DIED
from readmit.core.errors import InputError
from readmit.core.settings import Layer, Study
from readmit.scoring.new_data import read, source_for
from readmit.scoring.saved import SavedModel
from readmit.scoring.score import Scores, score
from readmit.scoring.selection import where

QUANTILES = {"q25_days": 0.25, "median_days": 0.5, "q75_days": 0.75}
NOTHING_TO_SCORE = "These records hold no discharge to score: every stay is open, excluded or ended in death."


def score_all(saved: SavedModel, data: str | Path, settings: Layer | None = None) -> Scores:
    """Every live discharge in `data`, or those in an index period that `settings` gives.

    A period in the data's own study.toml does not count: it is training's, and would hide today's discharges.
    """
    source, asked = source_for(saved, data, settings), Study.of(settings or {}).cohort
    scores = score(saved, read(source), select=where(in_index_period(asked)), accept=source.study.feed.accept)
    if not len(scores):
        in_period = asked.index_from or asked.index_to
        raise InputError("No discharge is between cohort.index_from and index_to." if in_period else NOTHING_TO_SCORE)
    note_unscored(scores)
    return scores


def note_unscored(scores: Scores) -> None:
    if scores.cohort and len(scores) < scores.cohort.stays.height:
        for step in attrition(scores.cohort, rows_set_aside=0):
            scores.log.note(f"Not scored ({step.text.lower()})", step.removed or 0)


def predictions_table(scores: Scores, horizons: Sequence[float] = (), reasons: bool = False) -> pl.DataFrame:
    curves, days, none = scores.curves, horizons or [scores.saved.horizon], np.zeros(len(scores), int)
    columns = {f"risk_{day:g}": curves.risk(day) for day in days}
    if DIED in curves.causes:
        columns |= {f"death_{day:g}": curves.death(day) for day in days}
    columns |= {name: curves.quantile(share).round(1) for name, share in QUANTILES.items()}
    columns["blank_inputs"] = sum(scores.blank.values(), none)
    columns["unseen_inputs"] = sum(scores.unseen.values(), none)
    table = scores.who.hstack(pl.DataFrame(columns).fill_nan(None))
    return table.with_columns(reasons=pl.Series(map("; ".join, scores.reasons()))) if reasons else table
