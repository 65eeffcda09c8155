"""A trained model with its whole pipeline: from files to curves, and to and from a folder."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from readmit import models
from readmit.arrays import DIED, Array
from readmit.cohort import Cohort, build_cohort
from readmit.curves import Curves
from readmit.errors import InputError, listed
from readmit.features import build_inputs
from readmit.features.encoding import Encoding
from readmit.features.inputs import Inputs
from readmit.features.labels import LABELS
from readmit.features.weather import weather_columns
from readmit.models import CurveModel, Model
from readmit.models.storage import load_parts, save_parts
from readmit.outputs import checksum
from readmit.records import Log, Records, key
from readmit.settings import Layer, Study
from readmit.sources import Source, find_source, read_subjects
from readmit.study.dataset import Dataset, read_dataset
from readmit.study.describe import SMALLEST_COUNT
from readmit.study.drift import code_shares
from readmit.study.reasons import Driver, Explainer

FORMAT = 1
FAR = 8  # standard deviations
DESCRIPTION, CHECKSUMS = "model.json", "checksums.json"


@dataclass(frozen=True)
class Scored:
    """Discharges ready for the model, and what the reading of them noted."""

    who: pl.DataFrame
    inputs: Inputs
    log: Log


@dataclass(frozen=True)
class Forecaster:
    """What `readmit.load` returns.

    `needs` names the tables and standard columns that records must bring, and is None for a model of one table.
    `profile`, `code_shares`, `period` and `typical_curve` describe the training data. `yardsticks` are the simple
    models that a validation compares with.
    """

    name: str
    model: CurveModel
    study: Study
    needs: list[str] | None
    titles: dict[str, str]
    drivers: list[Driver]
    profile: Encoding
    code_shares: dict[str, float]
    period: tuple[date, date] | None
    typical_curve: Curves
    yardsticks: dict[str, Model]

    @classmethod
    def of(cls, name: str, model: CurveModel, data: Dataset, yardsticks: dict[str, Model]) -> "Forecaster":
        columns, profile = data.X.table.columns, Encoding.fit(data.X)
        used = {
            *columns,
            *(["weather"] if weather_columns(columns) else []),
            *(["events"] if model.reads_codes else []),
        }
        if {"charlson", "ed_visits"} & used:
            used.add("events")
        return cls(
            name,
            model,
            data.study.model_copy(update={"data": None}),
            None if data.contents is None else sorted(data.contents & used),
            data.titles,
            Explainer(model, profile, data.titles).drivers(data.X),
            profile,
            code_shares(data.X),
            data.period,
            models.Population(horizon=model.horizon).fit(*data.rows).curve_,
            yardsticks,
        )

    def predict(self, data: str | Path, settings: Layer | None = None) -> Curves:
        """A curve for each discharge in `data`, today's included. `rows` on the result says whose it is."""
        return self.curves(self.read(data, settings))

    def curves(self, scored: Scored) -> Curves:
        return replace(self.model.predict_curves(scored.inputs), rows=scored.who)

    def reasons(self, inputs: Inputs, most: int = 3) -> list[list[str]]:
        """For each row of `read(data).inputs`, the features and codes that raised its risk most, in words."""
        return Explainer(self.model, self.profile, self.titles).reasons(inputs, most)

    def source(self, data: str | Path, settings: Layer | None = None) -> Source:
        """`data`, to be read as the training data was, unless its own study.toml says otherwise."""
        source = find_source(data, settings, like=self.study)
        return replace(source, study=self.for_scoring(source.study))

    def for_scoring(self, study: Study) -> Study:
        """`study`, with everything that shapes the model's inputs as it was in training."""
        trained = self.study
        # Columns keep the kinds that they had, whatever a new file alone would suggest.
        kinds = {"categories": [*self.profile.levels, *trained.features.categories], "numbers": self.profile.numbers}
        return study.but(
            {
                "cohort": trained.cohort.model_dump(include={"exclude", "outcome"}),
                "features": trained.features.model_dump() | kinds,
                "run": trained.run.model_dump(),
            }
        )

    def read(self, data: str | Path, settings: Layer | None = None) -> Scored:
        source = self.source(data, settings)
        if self.needs is not None:
            records = source.records()
            return self.discharges(records, build_cohort(records, source.study.cohort, scoring=True), source.study)
        if source.path.is_dir():
            raise InputError(f"This model was trained on one table, and {data} is a folder. Name the file to score.")
        subjects = read_subjects(source.path, source.study, to_score=self.features)
        inputs = Inputs.of(subjects.table.drop("patient_id"))
        return Scored(subjects.table.select("patient_id"), self.noted(inputs, subjects.log), subjects.log)

    def dataset(self, data: str | Path, settings: Layer | None = None) -> Dataset:
        """`data` with its outcomes, and with just this model's features."""
        source = self.source(data, settings)
        if source.is_one_table() != (self.needs is None):
            kind = "one table with a time and an event" if self.needs is None else "records"
            raise InputError(f"This model was trained on {kind}. Give it the same kind of data.")
        found = read_dataset(source)
        if found.patients < 2 * SMALLEST_COUNT:
            raise InputError(f"A report on under {2 * SMALLEST_COUNT} patients would describe individuals. Add data.")
        self._check_contents(found.contents or set())
        return replace(found, X=self.aligned(found.X))

    def discharges(self, records: Records, cohort: Cohort, study: Study) -> Scored:
        self._check_contents(records.contents())
        if cohort.indexes.is_empty():
            raise InputError(
                "These records hold no discharge to score: every stay is open, excluded or ended in death."
            )
        if "weather" not in (self.needs or ()):
            records = replace(records, weather=None)
        for step in cohort.attrition:
            records.log.note(f"Not scored ({step.text.lower()})", step.removed or 0)
        inputs = self.noted(build_inputs(records, cohort, study), records.log)
        return Scored(cohort.indexes.select("patient_id", "discharge"), inputs, records.log)

    @property
    def features(self) -> list[str]:
        return [*self.profile.numbers, *self.profile.levels]

    def aligned(self, inputs: Inputs) -> Inputs:
        """Just the model's features, under the names that they had in training."""
        found = {key(column.name): column for column in inputs.table}
        if missing := [name for name in self.features if key(name) not in found]:
            raise InputError(f"The model was trained with columns that are missing here: {listed(missing)}. Add them.")
        table = pl.DataFrame([found[key(name)].alias(name) for name in self.features])
        return replace(inputs, table=table)

    def oddities(self, inputs: Inputs) -> dict[str, dict[str, Array]]:
        """For each kind of value that the model can only guess about, the rows that have one in each feature."""
        profile, table = self.profile, inputs.table
        numbers = dict(zip(profile.numbers, profile.with_gaps(table).T, strict=False))
        spread = dict(zip(profile.numbers, zip(profile.centre, profile.scale, strict=True), strict=False))
        return {
            "Blank values": {
                name: np.isnan(each) for name, each in numbers.items() if name != "days_since_last_discharge"
            },
            "Categories that training saw seldom or never": {
                name: profile.unseen(table[name]) for name in profile.levels
            },
            "Values far outside the training data, perhaps in another unit": {
                name: (each * (each - 1) > 0)
                if name in profile.flags
                else np.abs(each - spread[name][0]) > FAR * spread[name][1]
                for name, each in numbers.items()
                if name not in LABELS
            },
        }

    def noted(self, inputs: Inputs, log: Log) -> Inputs:
        """`aligned`, with the oddities counted in the log."""
        inputs = self.aligned(inputs)
        for words, flags in self.oddities(inputs).items():
            counts = {name: int(each.sum()) for name, each in flags.items() if each.any()}
            log.note(words, sum(counts.values()), tuple(f"{name} {count:,}" for name, count in counts.items()))
        return inputs

    def table(self, scored: Scored, horizons: Sequence[float] = (), reasons: bool = False) -> pl.DataFrame:
        """What `readmit predict` writes."""
        curves, days = self.curves(scored), horizons or [self.model.horizon]
        columns = {f"risk_{day:g}": curves.risk(day) for day in days}
        if DIED in curves.causes:
            columns |= {f"death_{day:g}": curves.death(day) for day in days}
        for name, share in {"q25_days": 0.25, "median_days": 0.5, "q75_days": 0.75}.items():
            columns[name] = curves.quantile(share).round(1)
        for title, flags in zip(("blank_inputs", "unseen_inputs"), self.oddities(scored.inputs).values(), strict=False):
            columns[title] = sum(flags.values(), np.zeros(len(curves), int))
        table = scored.who.hstack(pl.DataFrame(columns).fill_nan(None))
        return table.hstack([pl.Series("reasons", map("; ".join, self.reasons(scored.inputs)))]) if reasons else table

    def _check_contents(self, contents: set[str]) -> None:
        if missing := sorted(set(self.needs or ()) - contents):
            raise InputError(f"The model was trained with {listed(missing)}, which these records lack. Add that.")

    def save(self, folder: Path) -> None:
        folder.mkdir()
        held = {field.name: getattr(self, field.name) for field in fields(self)}
        held |= {
            "study": self.study.model_dump(mode="json", exclude_none=True),
            "period": self.period and tuple(map(str, self.period)),
        }
        description = {"format": FORMAT, "readmit": version("readmit"), "parts": save_parts(held, folder)}
        (folder / DESCRIPTION).write_text(json.dumps(description, indent=1), encoding="utf-8")
        sums = {path.name: checksum(path) for path in sorted(folder.iterdir())}
        (folder / CHECKSUMS).write_text(json.dumps(sums, indent=1))

    @classmethod
    def load(cls, run: str | Path) -> "Forecaster":
        folder = Path(run).expanduser()
        folder = folder / "model" if (folder / "model").is_dir() else folder
        files = _checked_files(folder)
        try:
            description = json.loads(files[DESCRIPTION])
            if description["format"] > FORMAT:
                raise InputError(f"{folder} was written by readmit {description['readmit']}. Upgrade readmit.")
            parts = load_parts(description["parts"], files)
            parts["study"] = Study.of(parts["study"])
            parts["period"] = parts["period"] and tuple(map(date.fromisoformat, parts["period"]))
            parts["drivers"] = [Driver(*each) for each in parts["drivers"]]
            return cls(**parts)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError):
            raise InputError(f"{folder / DESCRIPTION} does not describe a model. Copy the folder again.") from None


def _checked_files(folder: Path) -> dict[str, bytes]:
    if not any((folder / name).is_file() for name in (DESCRIPTION, CHECKSUMS)):
        raise InputError(f"{folder} holds no model. Name a folder that `readmit run` wrote.")
    name, files = CHECKSUMS, {}
    try:
        sums: dict[str, Any] = json.loads((folder / CHECKSUMS).read_bytes())
        present = {path.name: path for path in folder.iterdir() if path.is_file()}
        for name, expected in sums.items():
            files[name] = present[name].read_bytes()
            if hashlib.sha256(files[name]).hexdigest() != expected:
                raise ValueError
    except (FileNotFoundError, KeyError, ValueError, AttributeError):
        raise InputError(f"{folder / name} is missing, damaged or altered. Copy the model folder again.") from None
    return files
