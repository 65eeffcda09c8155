"""Records and tables in which the true risk is known, because it was put there."""

from datetime import date

import numpy as np
import polars as pl

import readmit

START, END = np.datetime64("2020-01-01"), {"cohort": {"end": date(2022, 6, 30)}}
NIGHTS, NEVER = 6, 10_000


class Planted:
    """One stay each, and whatever codes and fates a test adds. Days count from each patient's discharge."""

    def __init__(self, patients, seed=0):
        self.random, self.patients = np.random.default_rng(seed), patients
        self.discharge = START + self.random.integers(0, 300, patients)
        self.columns = {"age": self.random.integers(40, 90, patients)}
        self.back, self.dies, self.events = np.full(patients, NEVER), np.full(patients, NEVER), []
        self.add_code(self.everybody, "icd10", "Z00.0", -400)

    @property
    def everybody(self):
        return np.ones(self.patients, bool)

    def share(self, share):
        return self.random.random(self.patients) < share

    def days(self, first, last):
        return self.random.integers(first, last + 1, self.patients)

    def add_code(self, who, system, code, day):
        rows = {"patient_id": np.arange(self.patients), "day": np.broadcast_to(day, self.patients)}
        codes = np.broadcast_to(code, self.patients)
        self.events.append(pl.DataFrame(rows | {"code": codes, "system": system}).filter(who))

    def returns(self, risk, days=None):
        """With this chance, on these days or by default within 30."""
        days = self.days(2, 30) if days is None else days
        self.back = np.where(self.share(risk), np.minimum(days, self.back), self.back)

    def deaths(self, risk, days):
        self.dies = np.where(self.share(risk), np.minimum(days, self.dies), self.dies)

    def tables(self):
        ids, is_back = np.arange(self.patients), self.back < self.dies
        first = pl.DataFrame({"patient_id": ids, "admit": self.discharge - NIGHTS, "discharge": self.discharge})
        first = first.with_columns(disposition=pl.lit("home")).hstack(pl.DataFrame(self.columns))
        again = first.with_columns(
            admit=self.discharge + self.back, discharge=self.discharge + self.back + 1, disposition=pl.lit("transfer")
        )
        events = pl.concat(self.events)
        whose, day = events["patient_id"].to_numpy(), events["day"].to_numpy()
        at_home = day < np.minimum(self.back, self.dies)[whose]
        death = pl.when(pl.Series(self.dies < self.back)).then(pl.Series(self.discharge + self.dies))
        return {
            "admissions": pl.concat([first, again.filter(is_back)]),
            "patients": pl.select(patient_id=pl.Series(ids), death_date=death),
            "events": events.with_columns(date=self.discharge[whose] + day).drop("day").filter(at_home),
        }

    def prepared(self):
        """The dataset, and the number of each of its rows' patient."""
        data = readmit.prepare(self.tables(), END)
        return data, data.who["patient_id"].cast(int).to_numpy()

    def run(self, folder, model, **options):
        settings = END | {"report": {"later_period": False}}
        return readmit.run(self.tables(), folder, models=model, settings=settings, workers=1, **{"folds": 3} | options)


def waits(hazard, random, longest=200):
    """The outcome of a table whose rows have these constant hazards, one column for each cause."""
    times = random.exponential(1 / np.column_stack([hazard]))
    first = np.ceil(times.min(axis=1))
    return pl.DataFrame({"time": np.minimum(first, longest), "event": (first <= longest) * (1 + times.argmin(axis=1))})
