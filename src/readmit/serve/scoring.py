"""The records in one request, read and scored as a file's would be."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

from readmit.core.errors import InputError, listed
from readmit.core.records import Records
from readmit.core.settings import Study
from readmit.core.settings_layers import Layer
from readmit.ingest.converters.events import NO_ENCOUNTER
from readmit.ingest.standard import Tables, to_records
from readmit.scoring.new_data import study_for
from readmit.scoring.predictions import Predictions, Question, predictions_for
from readmit.scoring.saved import SavedModel
from readmit.scoring.score import Scores, score
from readmit.scoring.selection import Selection
from readmit.serve.access import Access, Caller
from readmit.serve.live import SCORING_LOCK, Live
from readmit.serve.observations import Translator

# Shares of the model's whole weight, as its drivers give it, that a request may lack: in one input, and in all.
MOST_FOR_ONE, MOST_FOR_ALL = 0.05, 0.2
LARGE_ROWS, FEW_DISCHARGES = 2_000, 10
LARGE_REQUEST_LOCK = threading.RLock()
"""Large requests queue apart, so that one patient's score never waits for them."""


class Scorer:
    """What the JSON API, FHIR and CDS Hooks share. No score leaves it unchecked or without its entry in the audit
    trail.
    """

    def __init__(self, saved: SavedModel, access: Access, live: Live | None, settings: Layer | None = None) -> None:
        self.saved, self.access, self.live = saved, access, live
        self.study = live.source.study if live else study_for(saved, Study.of(saved.schema.reading, settings or {}))
        self.translator = Translator(saved.spec.definitions.tests)
        total = sum(driver.weight for driver in saved.drivers)
        self.weights = {driver.name: driver.weight / total for driver in saved.drivers}

    def predictions(self, tables: Tables, question: Question, caller: Caller) -> Predictions:
        with _lock_for(tables):
            predictions = predictions_for(question, self.saved, self._records(tables), self.study.feed.accept)
        self._check_and_audit(predictions.scores, caller)
        return predictions

    def score(self, tables: Tables, select: Callable[[Records], Selection], caller: Caller) -> Scores:
        with _lock_for(tables):
            records = self._records(tables)
            scores = score(self.saved, records, select=select(records), accept=self.study.feed.accept)
        self._check_and_audit(scores, caller)
        return scores

    def reasons(self, scores: Scores) -> list[list[str]]:
        with LARGE_REQUEST_LOCK if len(scores) > FEW_DISCHARGES else SCORING_LOCK:
            return scores.reasons()

    def assumed(self, scores: Scores) -> list[str]:
        """Return the inputs whose blanks were taken as typical. The notes count every blank."""
        return [name for name, rows in scores.blank.items() if rows.any() and name in self.saved.assumed]

    def _records(self, tables: Tables) -> Records:
        """Read a request's tables, and refuse rows that belong to no stay, which a file would only leave out."""
        records = replace(to_records(tables, self.study, self.saved.schema), sparse=True)
        for name, rows in records.streams.items():
            ids = rows.collect()["patient_id"].unique()
            strangers = (~ids.is_in(records.admissions["patient_id"].implode())).sum()
            if strangers:
                raise InputError(
                    f"{name.capitalize()} are given under {strangers:,} patient id{'s' * (strangers > 1)} that no "
                    "stay has. Spell each id as in the stays, or leave those rows out."
                )
        if any(reason.startswith(NO_ENCOUNTER) for _, reason in records.log.left_out):
            raise InputError("Rows are given under an encounter id that no row of admissions has. Spell it as there.")
        if records.weather is None and self.live:  # A client seldom has the weather, so the server's stands in.
            return replace(records, weather=self.live.snapshot.scored.records.weather)
        return records

    def _check_and_audit(self, scores: Scores, caller: Caller) -> None:
        self._require_main_inputs(scores.missing)
        self.access.audit(caller.user.name, "scored through the API", scores.who["patient_id"])

    def _require_main_inputs(self, missing: list[str]) -> None:
        """No number is given without the inputs that the model leans on."""
        weights = [self.weights.get(name, 0) for name in missing]
        if "age" in missing or max(weights, default=0) >= MOST_FOR_ONE or sum(weights) >= MOST_FOR_ALL:
            names = dict.fromkeys("weather" if self.saved.spec[name].block == "weather" else name for name in missing)
            raise InputError(f"No risk is given, as inputs that the model leans on are missing: {listed(names, 50)}.")


def _lock_for(tables: Tables) -> AbstractContextManager[object]:
    every = (tables.admissions, *tables.patients, *tables.events, *tables.measurements, *tables.weather)
    return LARGE_REQUEST_LOCK if sum(table.rows for table in every) > LARGE_ROWS else SCORING_LOCK
