"""The records in one request, read and scored as a file's would be."""

import threading
from dataclasses import replace

from readmit.core.errors import InputError, listed
from readmit.core.records import Records
from readmit.core.settings import Layer, Study
from readmit.ingest.events import NO_ENCOUNTER
from readmit.ingest.standard import Tables, to_records
from readmit.scoring.new_data import study_for
from readmit.scoring.predictions import note_unscored
from readmit.scoring.saved import SavedModel
from readmit.scoring.score import Scores, score
from readmit.scoring.selection import Selection, every_discharge
from readmit.serve.live import ONE_AT_A_TIME, Live

# Shares of the model's whole weight, as its drivers give it, that a request may lack: in one input, and in all.
MOST_FOR_ONE, MOST_FOR_ALL = 0.05, 0.2
LARGE_ROWS = 2_000
ONE_LARGE_AT_A_TIME = threading.RLock()
"""Large requests queue apart, so that one patient's score never waits for them."""


class Scorer:
    def __init__(self, saved: SavedModel, live: Live | None, settings: Layer | None = None) -> None:
        self.saved, self.live = saved, live
        self.study = live.source.study if live else study_for(saved, Study.of(saved.schema.reading, settings or {}))
        total = sum(driver.weight for driver in saved.drivers)
        self.weights = {driver.name: driver.weight / total for driver in saved.drivers}

    def score(self, tables: Tables, select: Selection = every_discharge) -> Scores:
        """Refuses to give a number without the inputs that the model leans on."""
        rows = sum(table.rows for table in (tables.admissions, *tables.patients, *tables.events, *tables.weather))
        with ONE_LARGE_AT_A_TIME if rows > LARGE_ROWS else ONE_AT_A_TIME:
            scores = score(self.saved, self._records(tables), select=select, accept=self.study.feed.accept)
        self._require_main_inputs(scores.missing)
        if select is every_discharge:
            note_unscored(scores)
        return scores

    def reasons(self, scores: Scores) -> list[list[str]]:
        with ONE_LARGE_AT_A_TIME if len(scores) > 10 else ONE_AT_A_TIME:
            return scores.reasons()

    def assumed(self, scores: Scores) -> list[str]:
        """The inputs whose blanks were taken as typical. The notes count every blank."""
        return [name for name, rows in scores.blank.items() if rows.any() and name in self.saved.assumed]

    def _records(self, tables: Tables) -> Records:
        records = replace(to_records(tables, self.study, self.saved.schema), sparse=True)
        if records.events is not None:
            ids = records.events.select("patient_id").unique().collect()["patient_id"]
            if strangers := (~ids.is_in(records.admissions["patient_id"].implode())).sum():
                raise InputError(
                    f"Events are given under {strangers:,} patient id{'s' * (strangers > 1)} that no stay has. "
                    "Spell each id as in the stays, or leave those events out."
                )
        if any(reason.startswith(NO_ENCOUNTER) for _, reason in records.log.left_out):
            raise InputError("Events are given under an encounter id that no row of admissions has. Spell it as there.")
        if records.weather is None and self.live:
            return replace(records, weather=self.live.snapshot.records.weather)
        return records

    def _require_main_inputs(self, missing: list[str]) -> None:
        weights = [self.weights.get(name, 0) for name in missing]
        if "age" in missing or max(weights, default=0) >= MOST_FOR_ONE or sum(weights) >= MOST_FOR_ALL:
            names = dict.fromkeys("weather" if self.saved.spec[name].block == "weather" else name for name in missing)
            raise InputError(f"No risk is given, as inputs that the model leans on are missing: {listed(names, 50)}.")
