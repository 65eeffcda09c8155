"""Scoring the records in one request, by the same path as `predict`."""

from dataclasses import dataclass, replace

import polars as pl

from readmit.cohort import Cohort, build_cohort
from readmit.curves import Curves
from readmit.errors import InputError, listed
from readmit.features import build_inputs
from readmit.features.inputs import Inputs
from readmit.features.weather import weather_columns
from readmit.records import Records, key
from readmit.serve.live import ONE_AT_A_TIME, Live
from readmit.sources.standard import Tables, to_records
from readmit.study.forecaster import Forecaster

# Shares of the model's whole weight, as its drivers give it, that a request may lack: in one input, and in all.
MOST_FOR_ONE, MOST_FOR_ALL = 0.05, 0.2


@dataclass(frozen=True)
class Result:
    """`assumed` names the minor inputs that were missing, and were taken as typical."""

    cohort: Cohort
    inputs: Inputs
    curves: Curves
    assumed: list[str]
    notes: list[str]


class Scorer:
    def __init__(self, forecaster: Forecaster, live: Live | None) -> None:
        self.forecaster, self.live, self.study = forecaster, live, forecaster.for_scoring(forecaster.study)
        total = sum(driver.weight for driver in forecaster.drivers)
        self.weights = {driver.name: driver.weight / total for driver in forecaster.drivers}
        self.may_be_blank = forecaster.profile.often_blank()
        self.systems = {token.partition(":")[0] for token in forecaster.code_shares}

    def score(self, tables: Tables, latest_only: bool = False) -> Result | None:
        """Each discharge's curve, or the last one's. None if there is no live discharge to score."""
        with ONE_AT_A_TIME:
            records = to_records(tables, self.study)
            cohort = build_cohort(records, self.study.cohort, scoring=True)
            if cohort.indexes.is_empty():
                return None
            if latest_only:
                last = pl.col("_episode") == cohort.indexes["_episode"][-1]
                cohort = replace(
                    cohort, episodes=cohort.episodes.with_columns(_why=pl.when(~last).then(pl.lit("Earlier")))
                )
            inputs, missing = self._inputs(records, cohort)
            curves = replace(
                self.forecaster.model.predict_curves(inputs), rows=cohort.indexes["patient_id", "discharge"]
            )
        notes = [str(note) for note in records.log.notes]
        systems = set() if records.events is None else set(records.events.collect()["system"].unique())
        if self.forecaster.model.reads_codes and (strange := sorted(systems - self.systems - {"visit"})):
            notes.append(f"The model has not learnt the codes of {listed(strange)}, so they tell it little.")
        return Result(cohort, inputs, curves, missing, notes)

    def reasons(self, result: Result) -> list[list[str]]:
        with ONE_AT_A_TIME:
            return self.forecaster.reasons(result.inputs)

    def _inputs(self, records: Records, cohort: Cohort) -> tuple[Inputs, list[str]]:
        needs, features = self.forecaster.needs or [], self.forecaster.features
        weather = records.weather
        if weather is None and self.live and (known := self.live.snapshot.records.weather) is not None:
            weather = (
                known
                if cohort.indexes["discharge"].is_between(known["date"].min(), known["date"].max()).all()
                else None
            )
        inputs = build_inputs(replace(records, weather=weather if "weather" in needs else None), cohort, self.study)
        found = {key(column.name): column for column in inputs.table}
        # The stay's diagnosis may not be coded yet, and a first stay has no earlier one.
        missing = [
            name
            for name in features
            if name not in ("diagnosis", "days_since_last_discharge")
            and (key(name) not in found or (found[key(name)].has_nulls() and name not in self.may_be_blank))
        ]
        missing += [
            name for name in needs if name in features and name not in (*missing, *records.contents(), "diagnosis")
        ]
        weights = [self.weights.get(name, 0) for name in missing]
        no_events = "events" in needs and records.events is None
        if no_events or "age" in missing or max(weights, default=0) >= MOST_FOR_ONE or sum(weights) >= MOST_FOR_ALL:
            names = ["events (the coded history)"] * no_events + [
                name for name in missing if not weather_columns([name])
            ]
            names += ["weather"] * bool(weather_columns(missing))
            raise InputError(f"No risk is given, as inputs that the model leans on are missing: {listed(names, 50)}.")
        typical = self.forecaster.profile.typical()
        filled = [pl.lit(typical[name]).alias(name) for name in missing if key(name) not in found]
        return self.forecaster.noted(replace(inputs, table=inputs.table.with_columns(filled)), records.log), missing
