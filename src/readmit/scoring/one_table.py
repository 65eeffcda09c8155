"""Scoring one table, whose columns are the features. It has no histories, no cohort and no days at home."""

from collections.abc import Collection
from dataclasses import replace

import polars as pl

from readmit.core.records import Subjects
from readmit.features.inputs import Inputs
from readmit.scoring.feed import columns
from readmit.scoring.feed.changes import Changes
from readmit.scoring.feed.check import accepted_changes, missing_from
from readmit.scoring.saved import SavedModel
from readmit.scoring.score import Scores, score_features


def score_table(
    saved: SavedModel, subjects: Subjects, accept: Collection[str] = (), other_population: bool = False
) -> Scores:
    """Scores every row. The last two arguments are those of `score`."""
    rows = subjects.features
    missing = missing_from(saved, set(rows.columns))
    changes = accepted_changes(missing, _changes_in_columns(saved, rows), accept, other_population)
    patient = subjects.table["patient_id"].rle_id().to_numpy()
    features = Inputs(_inputs_of(saved, subjects.table), patient, saved.spec)
    scores = score_features(saved, features, subjects.table.select("patient_id"), subjects.log)
    return replace(scores, feed_changes=changes)


def _changes_in_columns(saved: SavedModel, rows: pl.DataFrame) -> Changes:
    present = [feature for feature in saved.spec.inputs if feature.name in rows.columns]
    yield from columns.other_units(saved, rows, shifted=rows.columns)
    yield from columns.empty_columns(saved, rows, present)
    yield from columns.new_categories(saved, rows)


def _inputs_of(saved: SavedModel, table: pl.DataFrame) -> pl.DataFrame:
    """The model's inputs, in its order. One that the table lacks is blank."""
    blanks = [
        pl.lit(None, pl.String if feature.kind in ("category", "code") else pl.Float64).alias(feature.name)
        for feature in saved.spec.inputs
        if feature.name not in table.columns
    ]
    return table.with_columns(blanks).select(feature.name for feature in saved.spec.inputs)
