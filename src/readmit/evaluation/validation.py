"""A saved model on another period or hospital: its scores, beside what became of the patients."""

from copy import copy

import numpy as np
import polars as pl

from readmit.core.errors import InputError
from readmit.core.records import Subjects
from readmit.features.inputs import Rows
from readmit.ingest.source import Source
from readmit.scoring.new_data import read
from readmit.scoring.saved import SavedModel
from readmit.scoring.score import Scores, score
from readmit.scoring.selection import where
from readmit.training.dataset import Dataset, followed_cohort, with_shift_settled
from readmit.training.folds import HeldOutPredictions


def score_with_outcomes(saved: SavedModel, source: Source, only: pl.DataFrame | None = None) -> tuple[Dataset, Scores]:
    """`only` has the `patient_id` and `discharge` of those that another model has scored."""
    records, study = read(source, with_outcome=True), source.study
    if isinstance(records, Subjects):
        scores = score(saved, records, accept=study.feed.accept, other_population=True)
        return Dataset.of_subjects(records, scores.recorded, study), scores
    study, discharge = with_shift_settled(study, records), pl.struct("patient_id", "discharge")
    also = {} if only is None else {"Not scored by the other model": ~discharge.is_in(only.to_struct().implode())}
    cohort = followed_cohort(records, study, saved.spec, also, saved.schema.cohort["where"])
    followed = where(pl.col("_episode").is_in(cohort.indexes["_episode"].implode()))
    scores = score(saved, records, select=followed, accept=study.feed.accept, other_population=True)
    return Dataset.of_cohort(records, cohort, scores.recorded, study), scores


def score_other(other: SavedModel, source: Source) -> Scores:
    """Every discharge that it can score, under its own reading of the records."""
    return score(other, read(source, with_outcome=True), accept=source.study.feed.accept, other_population=True)


def on_the_same_rows(other: Scores, data: Dataset) -> HeldOutPredictions:
    """Its predictions for this dataset's rows, at this dataset's horizon."""
    if other.cohort:
        theirs = other.who.with_row_index().unique(["patient_id", "discharge"], keep="last")
        rows = data.who.join(theirs, on=["patient_id", "discharge"], how="left", maintain_order="left")[
            "index"
        ].to_numpy()
    elif other.who.equals(data.who) and set(other.recorded.table.columns) == set(data.X.table.columns):
        rows = np.arange(len(other))
    else:
        raise InputError("Two models of one table can be compared only if they have the same columns.")
    model = copy(other.saved.model).set_params(horizon=data.study.run.horizon)
    scored = Rows(other.features.for_models()[rows], data.outcome)
    return HeldOutPredictions.of(model, scored, np.arange(len(rows)), data.outcome, curves=other.curves[rows])
