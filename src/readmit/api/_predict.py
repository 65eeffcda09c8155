"""Using a saved model: `load` and `predict`."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from readmit.core.clock import Day, as_day
from readmit.core.curves import Curves
from readmit.core.errors import InputError
from readmit.core.settings import Data, Study
from readmit.core.settings_layers import Layer
from readmit.runtime.outputs import TABLES, new_file, write_table
from readmit.scoring.new_data import source_for
from readmit.scoring.one_table import score_table
from readmit.scoring.predictions import Predictions, Question, predictions_for
from readmit.scoring.saved import SavedModel, load_model


@dataclass(frozen=True)
class Forecaster:
    """A saved model, ready for new data. It is what `readmit.load` returns."""

    saved: SavedModel

    def __repr__(self) -> str:
        return f"Forecaster({self.name}, on {len(self.features)} features)"

    @property
    def name(self) -> str:
        return self.saved.name

    @property
    def features(self) -> list[str]:
        return [feature.name for feature in self.saved.spec.inputs]

    def predict(
        self,
        data: Data,
        settings: Layer | None = None,
        *,
        as_of: Day | None = None,
        since: Day | None = None,
        inpatients: bool = False,
    ) -> Curves:
        """A curve for each discharge in `data`, today's included. `rows` on the result says whose it is.

        With `as_of`, there is one for each patient at home on that day, and its days count from then. `since` keeps to
        the discharges from that day on. `inpatients` adds those in hospital, as if they left today. A day may be
        a date, a datetime, a pandas Timestamp, a NumPy datetime64 or ISO text.

        A model of a yes/no outcome gives `risk` at its horizon, and refuses any other day.
        """
        predictions = _predictions(self.saved, data, settings, _question(as_of, since, inpatients))
        predictions.scores.log.tell()
        return predictions.curves()


def load(run: str | Path) -> Forecaster:
    """The model that a run saved. Name the run's folder, or the `model` folder inside it."""
    return Forecaster(load_model(run))


def predict(
    run: str | Path,
    data: Data,
    out: str | Path | None = None,
    horizons: Sequence[float] = (),
    settings: Layer | None = None,
    reasons: bool = False,
    *,
    as_of: Day | None = None,
    since: Day | None = None,
    inpatients: bool = False,
) -> pl.DataFrame:
    """A row for each discharge, with its risks at the `horizons` and the days by which they reach 25%, 50% and 75%.

    The table is also written to `out`, if that is given. `Forecaster.predict` describes the last three arguments.
    """
    with new_file(Path(out), TABLES) if out else nullcontext() as path:
        predictions = _predictions(load_model(run), data, settings, _question(as_of, since, inpatients))
        table = predictions.table(horizons, reasons)
        if path:
            write_table(table, path)
    predictions.scores.log.tell()
    return table


def _question(as_of: Day | None, since: Day | None, inpatients: bool) -> Question:
    return Question(as_day(as_of, "as_of"), as_day(since, "since"), inpatients)


def _predictions(saved: SavedModel, data: Data, settings: Layer | None, question: Question) -> Predictions:
    source = source_for(saved, data, settings)
    accept = source.study.feed.accept
    if not saved.from_records:
        if question != Question():
            raise InputError("--as-of, --since and --inpatients need records. This model was trained on one table.")
        return Predictions(score_table(saved, source.subjects(with_outcome=False), accept))
    # An index period in the data's own study.toml is training's. It would hide today's discharges, and is ignored.
    question = replace(question, period=Study.of(settings or {}).cohort)
    rules = saved.schema.cohort | {"where": source.study.cohort.where or None}  # With any period in the settings.
    saved = replace(saved, schema=replace(saved.schema, cohort=rules))
    return predictions_for(question, saved, source.records(), accept)


def load_for_records(run: str | Path) -> SavedModel:
    saved = load_model(run)
    if not saved.from_records:
        raise InputError("This model was trained on one table, which has no discharges. Use `readmit predict`.")
    return saved
